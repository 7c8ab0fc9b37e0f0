// The calls in a stack, and where in the code each is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "capture/model.h"

namespace dowse::analysis {

// One call in a stack, perhaps an inlined one.
struct Call {
  capture::StackId stack{};
  uint32_t inline_depth = 0;

  bool operator==(const Call&) const = default;
};

struct Place {
  std::string function;
  std::string file;
  uint32_t line = 0;
  std::string library;
  bool is_named = false;
};

Place PlaceOf(const capture::Model& model, Call call);

// Equal for the calls at one place in the code, and below `CallIndexCount`.
size_t IndexOfCall(const capture::Model& model, Call call);
inline size_t CallIndexCount(const capture::Model& model) {
  return model.locations.size() + model.frames.size();
}

// Its stack is zero past the root.
Call CallerOf(const capture::Model& model, Call call);

// The call and its callers, inlined ones included.
std::vector<Call> CallsFrom(const capture::Model& model, Call call);

bool IsStartUpCode(const Place& place);

// Time is charged to such functions, but they do not say who wanted it.
bool IsStandardCode(const Place& place);

bool IsSystemLibrary(std::string_view path);

// Every C++ program has this block, for exceptions when memory has run out.
inline constexpr const char* kStartUpPool = "[libstdc++'s start-up pool]";
bool IsStartUpPool(const capture::Model& model, capture::StackId stack);

}  // namespace dowse::analysis
