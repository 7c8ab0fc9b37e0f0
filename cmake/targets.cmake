# Settings for all code that runs outside the profiled program.
add_library(dowse_outside INTERFACE)
target_include_directories(dowse_outside INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(dowse_outside SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(dowse_outside INTERFACE DOWSE_VERSION="${PROJECT_VERSION}")
target_link_options(dowse_outside INTERFACE -Wl,--as-needed)
if(DOWSE_SANITIZE)
  target_compile_options(dowse_outside INTERFACE
    -fsanitize=${DOWSE_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  target_link_options(dowse_outside INTERFACE -fsanitize=${DOWSE_SANITIZE})
endif()

# One folder's library. A schema, given by its path under src/, becomes part of it.
function(dowse_library name)
  cmake_parse_arguments(ARG "" "SCHEMA" "SOURCES;USES" ${ARGN})
  add_library(dowse_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(dowse_${name} PUBLIC dowse_outside ${ARG_USES})
  if(ARG_SCHEMA)
    set(generated ${PROJECT_BINARY_DIR}/generated)
    string(REGEX REPLACE "proto$" "pb" stem ${generated}/${ARG_SCHEMA})
    file(MAKE_DIRECTORY ${generated})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/src --cpp_out=${generated} ${ARG_SCHEMA}
      DEPENDS ${PROJECT_SOURCE_DIR}/src/${ARG_SCHEMA})
    target_sources(dowse_${name} PRIVATE ${stem}.cc ${stem}.h)
    target_link_libraries(dowse_${name} PUBLIC protobuf::libprotobuf-lite)
  endif()
endfunction()
