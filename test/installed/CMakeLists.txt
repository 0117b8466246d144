# Builds host.c in both languages with each of an installed jitind's libraries, and a plug-in.
cmake_minimum_required(VERSION 3.16)
project(hosts C CXX)
find_package(jitind 0.1 REQUIRED)
add_subdirectory(../scalar_device scalar_device)

configure_file(host.c host.c COPYONLY)
configure_file(host.c host.cpp COPYONLY)

# host(TARGET NAME): each program is named after the pkg-config module that gives the same link.
function(host target name)
  foreach(language c cpp)
    add_executable(${name}.${language} "${PROJECT_BINARY_DIR}/host.${language}")
    target_link_libraries(${name}.${language} PRIVATE jitind::${target})
    target_compile_definitions(${name}.${language} PRIVATE ${ARGN})
  endforeach()
endfunction()

host(jitind jitind)
host(static jitind-static)
host(rt jitind_rt LOADER)
host(rt_static jitind_rt-static LOADER)
