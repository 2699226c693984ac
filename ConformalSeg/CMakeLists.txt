file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.py")
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "Resources/*")

slicerMacroBuildScriptedModule(NAME ConformalSeg SCRIPTS ${scripts} RESOURCES ${resources} WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ConformalSeg.py)
endif()
