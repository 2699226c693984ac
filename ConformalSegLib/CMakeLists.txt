file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.py")
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "bundled/*")

# WITH_SUBDIR ships this folder as a package beside the module.
slicerMacroBuildScriptedModule(NAME ConformalSegLib SCRIPTS ${scripts} RESOURCES ${resources} WITH_SUBDIR)
