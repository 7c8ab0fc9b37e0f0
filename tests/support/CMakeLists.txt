dowse_library(test_support SOURCES fake_process.cc USES dowse_collector)
target_include_directories(dowse_test_support PUBLIC ..)
