foreach(name capture_reader constant_function frame_analysis importers line_table loaded_image
    patch_planner perf_map python_code requests ring_reader sysprof_ring text traced unwinder)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE dowse_cli dowse_test_support -fsanitize=fuzzer)
endforeach()
target_compile_definitions(fuzz_unwinder PRIVATE SAMPLE_LIBRARY="$<TARGET_FILE:dowse-preload>")
add_executable(fuzz_snapshot snapshot.cc)
target_link_libraries(fuzz_snapshot PRIVATE dowse_snapshot -fsanitize=fuzzer)
target_compile_definitions(fuzz_snapshot PRIVATE FUZZ_CORES="${PROJECT_BINARY_DIR}/cores")
