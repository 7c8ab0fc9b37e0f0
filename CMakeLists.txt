cmake_minimum_required(VERSION 3.25)
project(dowse VERSION 0.1.0 LANGUAGES C CXX)

option(DOWSE_TESTS "Declare the targets unit_tests, workloads and fuzz_*" ON)
option(DOWSE_UNITY "Compile the files of a folder together, which is faster from scratch" ON)
set(DOWSE_SANITIZE "" CACHE STRING "Sanitizers for all that runs outside the profiled program")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # Both misfire inside std::string's move constructor.
  add_compile_options(-Wno-array-bounds -Wno-stringop-overread)
endif()

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

file(GLOB folder_lists CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(folder_list IN LISTS folder_lists)
  cmake_path(GET folder_list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(DOWSE_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_library(fork_safe_asan OBJECT tests/sanitizers/fork_safe_asan.cc)
  target_link_libraries(dowse PRIVATE fork_safe_asan)
endif()

if(DOWSE_TESTS)
  foreach(folder tests/support tests bench fuzz)
    add_subdirectory(${folder} EXCLUDE_FROM_ALL)
  endforeach()
endif()
