cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(ConformalSeg)

# The catalog reads these addresses as text, so they hold no variable. They follow scm_url in ConformalSeg.json.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerConformalSeg")
set(EXTENSION_CONTRIBUTORS "The ConformalSeg developers")
set(EXTENSION_DESCRIPTION "MRI segmentation with conformal volume intervals, lower and upper masks and an uncertainty map. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerConformalSeg/raw/main/Resources/ConformalSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerConformalSeg/raw/main/Resources/result.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ConformalSeg)
add_subdirectory(ConformalSegLib)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
