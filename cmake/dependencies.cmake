find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(ncurses REQUIRED ncursesw)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_program(ESBUILD esbuild REQUIRED)
find_library(LIBIBERTY iberty REQUIRED)

# Its -pthread means nothing with this glibc, and would rule the precompiled headers out.
set_property(TARGET PkgConfig::re2 PROPERTY INTERFACE_COMPILE_OPTIONS "")

# Newer versions call it from their header, and do not say so.
set_property(TARGET PkgConfig::httplib APPEND PROPERTY INTERFACE_LINK_LIBRARIES OpenSSL::Crypto)

# Loading Abseil's 33 shared libraries would be a tenth of a recording's fixed cost. But if another
# library loads them, there must be no second copy.
if(Protobuf_VERSION VERSION_LESS 4 AND NOT re2_LIBRARIES MATCHES absl)
  get_directory_property(parts IMPORTED_TARGETS)
  list(FILTER parts INCLUDE REGEX "^absl::")
  foreach(part IN LISTS parts)
    get_target_property(shared ${part} IMPORTED_LOCATION_NONE)
    string(REGEX REPLACE "\\.so[.0-9]*$" ".a" static ${shared})
    if(EXISTS ${static})
      set_target_properties(${part} PROPERTIES IMPORTED_LOCATION_NONE ${static})
    endif()
  endforeach()
endif()

# Capstone's other CPUs would cost each start 6 MiB and 70,000 relocations. With their entry points
# defined as null, the linker leaves them in the archive.
add_library(decoder INTERFACE)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_library(CAPSTONE libcapstone.a REQUIRED)
  execute_process(COMMAND ${CMAKE_NM} --undefined-only ${CAPSTONE} OUTPUT_VARIABLE imports)
  string(REGEX MATCHALL "[A-Za-z0-9]+_(global_init|option)\n" other_cpus "${imports}")
  list(FILTER other_cpus EXCLUDE REGEX "^(X86|cs)_")
  list(TRANSFORM other_cpus REPLACE "(.*)\n" "LINKER:--defsym=\\1=0")
  target_link_libraries(decoder INTERFACE ${CAPSTONE})
  target_link_options(decoder INTERFACE ${other_cpus})
endif()
