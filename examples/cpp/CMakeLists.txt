# Runs a model from `hpfilter export --compile` without Python. docs/export.md has the commands.
cmake_minimum_required(VERSION 3.24)
project(hpfilter_example LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(Torch REQUIRED)
set(HPFILTER_LIBRARY "" CACHE FILEPATH "The native library that `hpfilter info` names; built here if empty")
if(NOT HPFILTER_LIBRARY)
  add_subdirectory(../../csrc native EXCLUDE_FROM_ALL)
  set(HPFILTER_LIBRARY hpfilter_native)
endif()

add_library(hpfilter_ops SHARED ops.cpp)
target_include_directories(hpfilter_ops PRIVATE ../../csrc)
target_link_libraries(hpfilter_ops PUBLIC torch PRIVATE ${HPFILTER_LIBRARY})

add_executable(fill fill.cpp)
target_link_libraries(fill PRIVATE hpfilter_ops)
if(NOT APPLE)
  # Nothing calls the ops library by name: it registers its ops when it loads, so the linker must keep it.
  target_link_options(fill PRIVATE LINKER:--no-as-needed)
endif()
