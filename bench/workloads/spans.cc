// Prints the cost of a span.
#include <dowse/dowse.hpp>

#include "bursts.h"

int main() {
  TimeInBursts([] {
    const dowse::Span span("bench", "step", "message");
    asm volatile("" ::: "memory");
  });
}
