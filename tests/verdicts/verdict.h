// What the programs with known verdicts have in common.
#pragma once

#include <chrono>
#include <cstring>
#include <thread>

#include "program.h"

struct Node {
  Node* next;
  Node* other;
  long payload;
};

// Macros, so that the site is the function that uses them.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MAKE(Type, bytes) static_cast<Type*>(Use(calloc(1, bytes)))
#define MAKE_NODE() MAKE(Node, sizeof(Node))

inline constexpr int kSteps = 600;

// Spreads the steps evenly over a second and a half, and catches up after a delay.
template <typename Step>
void Paced(Step step) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kSteps; ++i) {
    std::this_thread::sleep_until(start + i * std::chrono::microseconds(2500));
    step(i);
  }
}

KEEP inline void Idle() {
  while (true) pause();
}
