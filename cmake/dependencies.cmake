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
pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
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
