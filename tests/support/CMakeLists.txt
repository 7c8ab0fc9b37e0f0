dowse_library(test_support USES dowse_collector)
target_include_directories(dowse_test_support PUBLIC ..)
