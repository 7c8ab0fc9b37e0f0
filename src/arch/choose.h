// All that depends on the CPU is in src/arch. Other code includes only the headers beside this one,
// each of which says what a CPU's folder must define. To add a CPU, add its folder and a line here.
//
// The agent uses all but traced_thread.h and decoder.h, so the others keep to the rules in
// src/agent/system.h.
#pragma once

// clang-format off
#if defined(__x86_64__)
#define DOWSE_ARCH_HEADER(topic) <arch/x86_64/topic>  // NOLINT(bugprone-macro-parentheses)
#elif defined(__aarch64__)
#define DOWSE_ARCH_HEADER(topic) <arch/aarch64/topic>  // NOLINT(bugprone-macro-parentheses)
#else
#error "dowse does not support this CPU"
#endif
// clang-format on
