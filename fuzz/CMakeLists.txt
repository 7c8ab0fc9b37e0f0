foreach(name capture_reader constant_function importers line_table loaded_image perf_map
    python_code requests ring_reader sysprof_ring text traced unwinder)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE dowse_cli dowse_test_support -fsanitize=fuzzer)
  list(APPEND fuzzers fuzz_${name})
endforeach()
target_compile_definitions(fuzz_unwinder PRIVATE SAMPLE_LIBRARY="$<TARGET_FILE:dowse-preload>")
add_custom_target(fuzzers DEPENDS ${fuzzers} dowse-preload)
