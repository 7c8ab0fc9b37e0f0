#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1  // libiberty would declare it again, differently.
#include <libiberty/demangle.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>

namespace dowse::symbols {
namespace {

// The demangler takes stack in proportion to its input.
constexpr size_t kLongestMangledName = 8192;

struct Output {
  std::array<char, kMaxNameBytes + 1> text;
  size_t length = 0;
  std::jmp_buf when_full;
};

// Back-references let a short name expand exponentially, and the demangler has no way to be told to
// stop. It holds nothing but stack, so jumping out of it is safe.
void Collect(const char* piece, size_t length, void* opaque) {
  auto& output = *static_cast<Output*>(opaque);
  length = std::min(length, output.text.size() - output.length);
  std::memcpy(&output.text[output.length], piece, length);
  output.length += length;
  if (output.length == output.text.size()) std::longjmp(output.when_full, 1);
}

bool RunDemanglers(const char* symbol, Output& output) {
  if (setjmp(output.when_full) != 0) return true;
  if (rust_demangle_callback(symbol, 0, Collect, &output) != 0) return true;
  output.length = 0;
  return cplus_demangle_v3_callback(symbol, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, Collect, &output) !=
         0;
}

std::string_view WithoutSuffix(std::string_view symbol) {
  for (const std::string_view suffix : {"@", ".cold", ".part.", ".isra.", ".constprop.",
                                        ".lto_priv.", ".llvm.", ".localalias", ".__uniq."}) {
    symbol = symbol.substr(0, symbol.find(suffix, 1));
  }
  return symbol;
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  std::string name(WithoutSuffix(symbol));
  if ((name.starts_with("_Z") || name.starts_with("_R")) && name.size() <= kLongestMangledName) {
    Output output;
    if (RunDemanglers(name.c_str(), output)) name.assign(output.text.data(), output.length);
  }
  return name.size() > kMaxNameBytes ? name.substr(0, kMaxNameBytes - 3) + "..." : name;
}

}  // namespace dowse::symbols
