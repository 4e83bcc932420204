# The native library. It does not link torch, so it builds in isolation and survives a torch upgrade.
cmake_minimum_required(VERSION 3.24)
project(hpfilter_native LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The kernels are vectorised and unrolled by hand. -O3 would only double the time that they take to compile.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_library(hpfilter_native SHARED cpu/dispatch.cpp cpu/kernels.cpp cpu/coupled.cpp)

# Only these objects may use the wider instructions; dispatch.cpp asks the machine before it calls them.
function(add_vector_path name)
  add_library(${name} OBJECT cpu/kernels.cpp cpu/coupled.cpp)
  target_compile_definitions(${name} PRIVATE ${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(hpfilter_native PRIVATE ${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_vector_path(HPF_AVX2 -mavx2 -mfma)
  add_vector_path(HPF_AVX512 -mavx512f -mavx512dq -mfma)
  target_compile_definitions(hpfilter_native PRIVATE HPF_X86_PATHS)
endif()

# On Linux this shares torch's OpenMP pool. On macOS a second OpenMP runtime aborts, so plain threads serve.
find_package(Threads REQUIRED)
target_link_libraries(hpfilter_native PRIVATE Threads::Threads)
if(NOT APPLE)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(hpfilter_native PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

include(cuda/cuda.cmake)

install(TARGETS hpfilter_native LIBRARY DESTINATION hpfilter_train/solver)
# An editable install reads the configs from the checkout.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY ../configs DESTINATION hpfilter_train)
endif()
