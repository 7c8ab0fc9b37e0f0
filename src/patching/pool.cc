#include "patching/pool.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"
#include "wire/patches.h"

namespace dowse::patching {
namespace {

using wire::kNoArgument;
using wire::Shape;

constexpr size_t kMostPoolFunctions = 32;
constexpr size_t kLongestPoolName = 64;

Status ReadArguments(const std::string& list, wire::EntryPoint& entry) {
  int8_t position = 0;
  for (const absl::string_view part : absl::StrSplit(list, ',')) {
    const std::string word(absl::StripAsciiWhitespace(part));
    int8_t* role = word == "size"    ? &entry.size
                   : word == "count" ? &entry.count
                   : word == "ptr"   ? &entry.block
                                     : nullptr;
    if (role == nullptr && word != "_" && word != "this" && !list.empty())
      return Error("'{}' is not size, count, ptr, this or _", Printable(word));
    if (role != nullptr && *role != kNoArgument) return Error("{} is there twice", word);
    if (role != nullptr && position == arch::kRegisterArguments)
      return Error("{} must be among the first {} arguments", word, arch::kRegisterArguments);
    if (role != nullptr) *role = position;
    position = static_cast<int8_t>(std::min<int>(position + 1, arch::kRegisterArguments));
  }
  return {};
}

Result<wire::EntryPoint> EntryOf(const std::string& kind, const std::string& arguments) {
  if (kind != "alloc" && kind != "realloc" && kind != "free")
    return Error("'{}' is not alloc, realloc or free", kind);
  wire::EntryPoint entry{.shape = kind == "alloc"  ? Shape::kAllocate
                                  : kind == "free" ? Shape::kRelease
                                                   : Shape::kReallocate,
                         .block = kNoArgument};
  DOWSE_TRY(ReadArguments(arguments, entry));
  if (kind != "free" && entry.size == kNoArgument) return Error("{} needs a size", kind);
  if (kind != "alloc" && entry.block == kNoArgument) return Error("{} needs a ptr", kind);
  if (kind == "alloc" && entry.block != kNoArgument)
    return Error("alloc has no ptr, since the block is what it returns");
  return entry;
}

}  // namespace

bool Pool::has_free() const {
  return std::ranges::any_of(
      functions, [](const Function& function) { return function.entry.shape == Shape::kRelease; });
}

Result<Pool> ParsePool(std::string_view text) {
  static const RE2 kName(R"(\s*([\w.-]+)\s*:)");
  static const RE2 kFunction(R"(\s*(\w+)\s*=\s*([^()=\s][^()=]*?)\s*\(\s*([^()]*)\)\s*(?:,\s*|$))");
  constexpr std::string_view kExample = "pool:alloc=pool_alloc(_,size),free=pool_free(_,ptr)";
  re2::StringPiece rest(text.data(), text.size());
  Pool pool;
  if (!RE2::Consume(&rest, kName, &pool.name) || rest.empty())
    return Error("write a name and the functions, as in {}", kExample);
  if (pool.name == "malloc") return Error("malloc is the name of the ordinary heap");
  if (pool.name.size() > kLongestPoolName)
    return Error("the name may have at most {} letters", kLongestPoolName);
  while (!rest.empty()) {
    std::string kind;
    std::string name;
    std::string arguments;
    if (!RE2::Consume(&rest, kFunction, &kind, &name, &arguments))
      return Error("cannot read '{}'; write it as in {}",
                   Shortened(Printable({rest.data(), rest.size()}), 60), kExample);
    const auto entry = EntryOf(kind, arguments);
    if (!entry.ok()) return Error("{}: {}", Printable(name), MessageOf(entry.status()));
    if (std::ranges::count(pool.functions, name, &Pool::Function::name) != 0)
      return Error("{} is there twice", Printable(name));
    if (pool.functions.size() == kMostPoolFunctions)
      return Error("a pool may have at most {} functions", kMostPoolFunctions);
    pool.functions.push_back({name, *entry});
  }
  if (std::ranges::all_of(pool.functions, [](const Pool::Function& function) {
        return function.entry.shape == Shape::kRelease;
      }))
    return Error("no function allocates; add one with alloc=");
  return pool;
}

Result<std::vector<Pool>> ParsePools(std::span<const std::string> texts) {
  if (texts.size() > wire::kMaxPools)
    return Error("--allocator may be given at most {} times", wire::kMaxPools);
  std::vector<Pool> pools;
  for (const std::string& text : texts) {
    auto pool = ParsePool(text);
    if (!pool.ok()) return Error("--allocator: {}", MessageOf(pool.status()));
    if (std::ranges::count(pools, pool->name, &Pool::name) != 0)
      return Error("--allocator: two pools are named {}; give all its functions in one",
                   pool->name);
    pools.push_back(*std::move(pool));
  }
  return pools;
}

}  // namespace dowse::patching
