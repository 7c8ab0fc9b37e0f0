#include "analysis/stacks/skip_rules.h"

#include <algorithm>
#include <tuple>

#include "analysis/selection/pattern.h"
#include "analysis/stacks/rust_library.h"
#include "analysis/stacks/wait_sites.h"

namespace dowse::analysis {
namespace {

// Listed by name, since a rule such as "ends in malloc" would hide users' own functions.
constexpr const char* kWrappers =
    R"(operator new.*|dowse::Heap::Allocated|__cxa_allocate_(dependent_)?exception|)"
    R"((__GI_)?_*(libc_|je_|tc_|mi_|rtld_)?)"
    R"((malloc|calloc|realloc|reallocarray|memalign|aligned_alloc|posix_memalign|p?valloc|[mr]allocx|)"
    R"(strn?dup|wcsdup|v?asprintf(_internal|_chk)?)(\..*)?|)"
    R"((sh_)?x(n|i|2n?)?(malloc|calloc|realloc|zalloc|reallocarray|memdup|strn?dup|v?asprintf|palloc)|)"
    R"(z(try)?(malloc|calloc|realloc)(_usable)?(_internal)?|zstrdup|)"
    R"(g_(try_)?(malloc0?|realloc)(_n)?|g_(strn?dup|memdup2?|slice_alloc0?)|)"
    R"(_?Py(Mem|Object)_(Raw)?(Malloc|Calloc|Realloc)|)"
    R"(sqlite3(Mem|Db)?(Malloc|Realloc)(Zero|Raw|RawNN|OrFree)?|sqlite3_(malloc|realloc)(64)?|)"
    R"(dbMallocRawFinish|dbReallocFinish|mallocWithAlarm|)"
    R"((__GI_)?_*mmap(64)?|_PyObject_ArenaMmap|)"
    R"(CRYPTO_(malloc|zalloc|realloc)|av_(mallocz?|calloc|realloc)|ngx_c?alloc|uv__(m|c|re)alloc|)"
    R"(Perl_safesys(m|c|re)alloc|ruby_x(m|c|re)alloc2?|objspace_x(m|c|re)alloc0?|moz_x(m|c|re)alloc|)"
    R"(os::(m|re)alloc|AllocateHeap|llvm::(safe_(m|c|re)alloc|allocate_buffer)|(__rustc::)?__(rust|rdl|rg)_(alloc|realloc|alloc_zeroed))";

constexpr const char* kCppLibrary = R"((std|__gnu_cxx)::.*)";

// These run a user's lambda, which without debug information is inlined into them unseen.
constexpr const char* kLambdaHosts =
    R"(std::(thread::_State_impl|_Function_handler)<.*|std::.*::__rust_begin_short_backtrace.*)";

bool IsLibraryCode(const std::string& function, std::string_view file) {
  static const RE2 kLibrary(kCppLibrary);
  static const RE2 kHosts(kLambdaHosts);
  if (file.ends_with(".py")) return false;
  if (file.find("/include/c++/") != std::string_view::npos || IsRustLibraryFile(file)) return true;
  if (file.empty() && RE2::FullMatch(function, kHosts)) return false;
  return IsMallocWrapper(function) || RE2::FullMatch(function, kLibrary) ||
         ((file.empty() || file.ends_with(".rs")) && IsRustLibraryFunction(function));
}

bool MatchesAny(const std::vector<std::unique_ptr<RE2>>& patterns, const std::string& function) {
  return std::ranges::any_of(
      patterns, [&](const auto& pattern) { return RE2::PartialMatch(function, *pattern); });
}

}  // namespace

bool IsMallocWrapper(const std::string& function) {
  static const RE2 kNames(kWrappers);
  return RE2::FullMatch(function, kNames);
}

Result<std::shared_ptr<const SkipRules>> SkipRules::Of(const Selection& selection,
                                                       bool is_for_time) {
  const auto rules = std::make_shared<SkipRules>();
  rules->is_for_time_ = is_for_time;
  for (const auto& [option, texts, patterns] :
       {std::tuple("--skip", &selection.skips, &rules->skips_),
        std::tuple("--keep", &selection.keeps, &rules->keeps_)}) {
    for (const std::string& text : *texts) {
      auto pattern = CompilePattern(option, text);
      DOWSE_TRY(pattern.status());
      patterns->push_back(*std::move(pattern));
    }
  }
  return std::shared_ptr<const SkipRules>(rules);
}

bool SkipRules::Skips(const std::string& function, std::string_view file) const {
  return MatchesAny(skips_, function) || (!is_for_time_ && IsLibraryCode(function, file));
}

bool SkipRules::SkipsInWait(const Place& place) const {
  return MatchesAny(skips_, place.function) || IsLibraryCode(place.function, place.file) ||
         (!place.file.ends_with(".py") && IsPlumbingOfWaits(place));
}

bool SkipRules::Keeps(const std::string& function) const { return MatchesAny(keeps_, function); }

}  // namespace dowse::analysis
