cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(ConformalSeg)

# The project's address stands in the catalog entry alone.
file(READ "${CMAKE_CURRENT_SOURCE_DIR}/ConformalSeg.json" entry)
string(JSON home GET "${entry}" scm_url)
string(REGEX REPLACE "\\.git$" "" home "${home}")

set(EXTENSION_HOMEPAGE "${home}")
set(EXTENSION_CONTRIBUTORS "The ConformalSeg developers")
set(EXTENSION_DESCRIPTION "MRI segmentation with conformal volume intervals, lower and upper masks and an uncertainty map. Research software, not a medical device.")
set(EXTENSION_ICONURL "${home}/raw/main/Resources/ConformalSeg.png")
set(EXTENSION_SCREENSHOTURLS "${home}/raw/main/Resources/result.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ConformalSeg)
add_subdirectory(ConformalSegLib)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
