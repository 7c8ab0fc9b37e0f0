# The end-to-end tests build their own programs, and need only the product.
find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)

add_executable(unit_tests
  unit/activity_test.cc unit/backpressure_test.cc unit/bookkeeping_test.cc unit/capture_test.cc
  unit/draining_test.cc unit/dump_history_test.cc unit/guardrail_test.cc unit/oom_watch_test.cc
  unit/parts_test.cc unit/ring_test.cc unit/sampling_test.cc unit/text_test.cc unit/verdict_test.cc
  ${PROJECT_SOURCE_DIR}/src/agent/sampled_set.cc)
target_link_libraries(unit_tests PRIVATE dowse_fleet dowse_test_support GTest::gtest_main
  ${RAPIDCHECK})
