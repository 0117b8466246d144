# Builds against an installed jitind.
cmake_minimum_required(VERSION 3.16)
project(scalar_device C)
find_package(jitind REQUIRED)

add_library(scalar_device MODULE device.c)
set_target_properties(scalar_device PROPERTIES PREFIX "")
target_link_libraries(scalar_device PRIVATE jitind::plugin)

# device.c embeds ops.h.
target_include_directories(scalar_device PRIVATE .)
set_source_files_properties(device.c PROPERTIES OBJECT_DEPENDS "${PROJECT_SOURCE_DIR}/ops.h")
