# Like the agent, this lives in other people's programs: it links as C and has no sanitizers.
add_library(dowse_api_objects OBJECT api.cc definitions.cc)
target_include_directories(dowse_api_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(dowse_api_objects PRIVATE dowse_wire)
target_compile_options(dowse_api_objects PRIVATE -O2 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti)

add_library(dowse_api SHARED $<TARGET_OBJECTS:dowse_api_objects>)
target_include_directories(dowse_api INTERFACE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(dowse_api PROPERTIES
  OUTPUT_NAME dowse SOVERSION 1 LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_options(dowse_api PRIVATE -Wl,-z,now,-z,defs,-z,nodelete -Wl,--build-id)
