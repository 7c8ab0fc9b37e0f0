set(workloads churn copied_stacks idle_threads interruptions linked_heap live_blocks
  many_stacks paced_spans spans sysprof_marks waits)
foreach(name ${workloads})
  add_executable(${name} workloads/${name}.cc)
  target_compile_options(${name} PRIVATE -O2 -g -Wno-unknown-attributes)
  target_link_libraries(${name} PRIVATE Threads::Threads)
endforeach()
target_link_libraries(paced_spans PRIVATE dowse_api)
target_link_libraries(spans PRIVATE dowse_api)
# Named outright, so that only `./dev bench` needs it installed.
target_include_directories(sysprof_marks SYSTEM PRIVATE /usr/include/sysprof-4)
target_link_libraries(sysprof_marks PRIVATE sysprof-capture-4)
add_custom_target(workloads DEPENDS ${workloads})
