# The agent is optimised and free of sanitizers in every configuration, since it runs inside other
# programs. It links as C, so any use of the C++ runtime is a link error.
dowse_inside_library(agent USES dowse_python dowse_wire)
set_source_files_properties(strings.cc PROPERTIES COMPILE_OPTIONS -ffreestanding)
target_compile_options(dowse_agent PRIVATE
  -O2 -fPIC -fno-plt -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics
  -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free
  -fno-delete-null-pointer-checks -fsized-deallocation -fasynchronous-unwind-tables
  -fno-stack-protector -U_FORTIFY_SOURCE -Wno-ignored-attributes)

# GCC's choice of atomic instructions at run time needs a function that only glibc has.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(dowse_agent PUBLIC -mno-outline-atomics)
endif()

# The preloaded agent exports each name in the table of hooks. One without a function fails to link.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hooks/table.h)
file(READ hooks/table.h table)
string(REGEX MATCHALL "\n +(HOOK\\(|\")[A-Za-z0-9_]+" hooks "${table}")
list(TRANSFORM hooks REPLACE "\n +(HOOK\\(|\")" "")
configure_file(exports.map.in exports.map @ONLY)

add_library(dowse-preload MODULE $<TARGET_OBJECTS:dowse_agent>)
set_target_properties(dowse-preload PROPERTIES
  LINKER_LANGUAGE C
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# It is initialised first, so that a built-in allocator is patched before any constructor calls it.
target_link_options(dowse-preload PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map -Wl,-z,now,-z,defs,-z,nodelete
  -Wl,-z,initfirst -Wl,--no-undefined-version -Wl,--build-id)

# The loop that compares a memo's words takes half as long again if it straddles two cache lines.
set_source_files_properties(sampling/heap_records.cc PROPERTIES
  COMPILE_OPTIONS "-falign-functions=64;-falign-loops=32;-falign-jumps=32")
