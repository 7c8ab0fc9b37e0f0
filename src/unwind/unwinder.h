// Turns registers and stack bytes into addresses. It needs nothing from a live process.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "unwind/call_frames.h"
#include "unwind/machine.h"

namespace dowse::unwind {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t bias = 0;
  CallFrames* call_frames = nullptr;  // Null if the binary could not be opened.

  // For the caller.
  uint32_t module = 0;
  bool is_permanent = false;
  bool is_agent = false;
};

struct Frame {
  uint64_t address;        // Inside the call instruction, for every frame that made a call.
  const Mapping* mapping;  // Null for generated code.
  const FrameRule* rule;   // Null without a binary.
};

enum class Ending : uint8_t {
  kRoot,
  kNoInformation,
  kLeftTheCopy,
  kBinaryMissing,
  kUnsupportedRule
};

// Here and below, `mappings` are sorted and do not overlap.
const Mapping* MappingAt(std::span<const Mapping> mappings, uint64_t address);

// Moves the registers to the caller's frame. Returns why that failed, if it did.
std::optional<Ending> StepByRule(const FrameRule& rule, Registers& registers,
                                 const StackCopy& stack);

// Appends frames, innermost first, and leaves the registers as they are in the last.
Ending Unwind(Registers& registers, const StackCopy& stack, std::span<const Mapping> mappings,
              std::vector<Frame>& frames);

}  // namespace dowse::unwind
