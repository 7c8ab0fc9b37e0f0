dowse_library(test_support USES dowse_collector)
target_include_directories(dowse_test_support PUBLIC ..)

# The parts of the agent that are tested outside a program.
set(agent_sources sampling/sampled_set.cc stacks/stack_bounds.cc stacks/stack_walker.cc)
list(TRANSFORM agent_sources PREPEND ${PROJECT_SOURCE_DIR}/src/agent/)
target_sources(dowse_test_support PRIVATE ${agent_sources})
# The linter reads their commands, and cannot read GCC's precompiled header.
set_source_files_properties(${agent_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
