# Settings for all code that runs outside the profiled program.
add_library(dowse_outside INTERFACE)
target_include_directories(dowse_outside INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(dowse_outside SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(dowse_outside INTERFACE DOWSE_VERSION="${PROJECT_VERSION}")
target_link_options(dowse_outside INTERFACE -Wl,--as-needed)
if(DOWSE_SANITIZE)
  target_compile_options(dowse_outside INTERFACE
    -fsanitize=${DOWSE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
    -fno-sanitize=null,vptr) # These two are slow to compile, and ASan finds what they would.
  target_link_options(dowse_outside INTERFACE -fsanitize=${DOWSE_SANITIZE})
endif()

# Holds the precompiled header that the libraries share.
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(dowse_precompiled OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(dowse_precompiled PRIVATE dowse_outside absl::statusor fmt::fmt)
target_precompile_headers(dowse_precompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/common_headers.h)

# Sets `result` to the .cc files in the current folder and below it.
function(dowse_sources result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Compiles the files of each sub-folder as one unit, so that their headers are read once. A large
# sub-folder is split evenly, or it would keep one core busy while the others idle.
function(dowse_group_sources target)
  set(most_files 12)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${DOWSE_UNITY} UNITY_BUILD_MODE GROUP)
  set(folders "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}/${folder}" folder)
    list(APPEND folders ${folder})
    list(APPEND files_in_${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    list(LENGTH files_in_${folder} count)
    math(EXPR units "(${count} + ${most_files} - 1) / ${most_files}")
    set(position 0)
    foreach(source IN LISTS files_in_${folder})
      math(EXPR unit "${position} * ${units} / ${count}")
      math(EXPR position "${position} + 1")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${unit})
    endforeach()
  endforeach()
endfunction()

# Generates code for the .proto files in the current folder and below it, as part of the target.
function(dowse_add_schemas target)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src *.proto)
  foreach(schema IN LISTS schemas)
    string(REGEX REPLACE "proto$" "pb" stem ${generated}/${schema})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/src --cpp_out=${generated} ${schema}
      DEPENDS ${PROJECT_SOURCE_DIR}/src/${schema})
    target_sources(${target} PRIVATE ${stem}.cc ${stem}.h)
    target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
  endforeach()
endfunction()

# Each folder under src/ declares its library, dowse_NAME, with one of the three functions below.
# tools/check_includes.py reads those calls and holds every #include to them.
#   USES    The libraries that it may include and call, along with all that those use.
#   LAYERS  Its sub-folders, in order. Each may include only itself and those after it.

# Code that runs outside the profiled program: every .cc and .proto file in the folder and below it,
# EXCEPT those that belong to another target.
function(dowse_library name)
  cmake_parse_arguments(ARG "" "" "USES;LAYERS;EXCEPT" ${ARGN})
  if(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "dowse_library(${name}) does not take ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  dowse_sources(sources)
  list(REMOVE_ITEM sources ${ARG_EXCEPT})
  add_library(dowse_${name} STATIC ${sources})
  target_link_libraries(dowse_${name} PUBLIC dowse_outside ${ARG_USES})
  target_precompile_headers(dowse_${name} REUSE_FROM dowse_precompiled)
  dowse_group_sources(dowse_${name} ${sources})
  dowse_add_schemas(dowse_${name})
endfunction()

# Code that runs inside the profiled program, as objects: every .cc file in the folder and below it.
function(dowse_inside_library name)
  cmake_parse_arguments(ARG "" "" "USES;LAYERS" ${ARGN})
  dowse_sources(sources)
  add_library(dowse_${name} OBJECT ${sources})
  target_link_libraries(dowse_${name} PRIVATE ${ARG_USES})
endfunction()

# Headers that both sides include, and which therefore keep to the rules of the inside.
function(dowse_header_library name)
  cmake_parse_arguments(ARG "" "" "USES;LAYERS" ${ARGN})
  add_library(dowse_${name} INTERFACE)
  target_include_directories(dowse_${name} INTERFACE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(dowse_${name} INTERFACE ${ARG_USES})
endfunction()
