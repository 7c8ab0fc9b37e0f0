# libdowse is the event API together with an agent whose hooks are not exported. Programs link or
# preload it, and `dowse attach` injects it. Like the preloaded agent, it links as C.
dowse_inside_library(api_objects USES dowse_wire)
target_include_directories(dowse_api_objects PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(dowse_api_objects PRIVATE -O2 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti)

add_library(dowse_api SHARED $<TARGET_OBJECTS:dowse_api_objects> $<TARGET_OBJECTS:dowse_agent>)
target_include_directories(dowse_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(dowse_api PROPERTIES
  OUTPUT_NAME dowse SOVERSION 1 LINKER_LANGUAGE C
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# It is initialised first, so that a daemon sees what other libraries' constructors allocate.
target_link_options(dowse_api PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map -Wl,--entry=DowseBootstrap
  -Wl,-z,now,-z,defs,-z,nodelete,-z,initfirst -Wl,--build-id)
