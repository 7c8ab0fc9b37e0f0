# The end-to-end tests build their own programs, and need only the product.
find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} unit/*.cc)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE dowse_fleet dowse_test_support dowse_attach GTest::gtest
  ${RAPIDCHECK})
dowse_group_sources(unit_tests ${sources})
