#include "capture/waits.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <string>
#include <vector>

namespace dowse::capture {
namespace {

using Words = std::vector<std::string>;

// Each list has a space at both ends.
constexpr std::string_view kLockWords =
    " lock unlock locker trylock timedlock clocklock rdlock wrlock timedrdlock timedwrlock "
    "clockrdlock clockwrlock mutex mtx rwlock spinlock gil ";
constexpr std::string_view kConditionWords =
    " cond cnd condvar condition await sem semaphore barrier latch notification mpsc mpmc ";
constexpr std::string_view kJoinWords = " join clockjoin timedjoin ";
constexpr std::string_view kParkingWords =
    " futex syscall wait waiter timedwait clockwait park parker wake unpark block ";
constexpr std::string_view kFillerWords =
    " absl abstimed acquire broadcast cancel cancelable clock common contended deadline decrement "
    "delay drop ex exclusive for full gi gthread guard impl internal lll loop lts new notify per "
    "private pthread py raw read reader release rw scoped shared signal slow spin synch take "
    "thread timed timeout try until var variable with write writer ";

bool IsIn(std::string_view list, const std::string& word) {
  return list.find(" " + word + " ") != std::string_view::npos;
}

bool HasAny(std::string_view list, const Words& words) {
  return std::ranges::any_of(words, [&](const std::string& word) { return IsIn(list, word); });
}

// Of snake_case and CamelCase alike, without digits.
Words WordsOf(std::string_view name) {
  Words words;
  char before = '_';
  for (const char letter : name) {
    if (absl::ascii_isalpha(letter)) {
      if (!absl::ascii_isalpha(before) ||
          (absl::ascii_isupper(letter) && absl::ascii_islower(before)))
        words.emplace_back();
      words.back() += absl::ascii_tolower(letter);
    }
    before = letter;
  }
  return words;
}

// The class or namespace, and the function, without template arguments.
std::pair<Words, Words> LastPartsOf(std::string_view function) {
  std::string plain;
  int depth = 0;
  for (const char letter : function) {
    // Rust writes `<Type as Trait>::method`.
    depth += letter == '<' && !plain.empty() ? 1 : 0;
    if (depth == 0) plain += letter;
    depth -= letter == '>' && depth != 0 ? 1 : 0;
  }
  std::vector<std::string> parts = absl::StrSplit(plain, "::", absl::SkipEmpty());
  std::erase_if(parts, [](const std::string& part) { return part.starts_with('{'); });
  parts.insert(parts.begin(), 2, "");
  return {WordsOf(parts.end()[-2]), WordsOf(parts.back())};
}

Primitive PrimitiveAmong(const Words& words) {
  // A condition variable takes its mutex back in `__pthread_mutex_cond_lock`.
  if (HasAny(kConditionWords, words) && words.back() != "lock") return Primitive::kCondition;
  if (HasAny(kLockWords, words)) return Primitive::kLock;
  if (HasAny(kJoinWords, words)) return Primitive::kJoin;
  return HasAny(kParkingWords, words) ? Primitive::kPlumbing : Primitive::kNone;
}

bool IsJargon(const std::string& word) {
  return std::ranges::any_of(
      std::array{kLockWords, kConditionWords, kJoinWords, kParkingWords, kFillerWords},
      [&](std::string_view list) { return IsIn(list, word); });
}

}  // namespace

std::string_view WaitNameOf(uint64_t cut) {
  switch (cut) {
    case proto::CUT_QUEUED:
      return "waiting for a CPU";
    case proto::CUT_WAIT_LOCK:
      return "lock";
    case proto::CUT_WAIT_CONDITION:
      return "condition";
    case proto::CUT_WAIT_JOIN:
      return "join";
    case proto::CUT_WAIT_SLEEP:
      return "sleep";
    case proto::CUT_WAIT_READ:
      return "read";
    case proto::CUT_WAIT_WRITE:
      return "write";
    case proto::CUT_WAIT_POLL:
      return "poll";
    case proto::CUT_WAIT_OTHER:
      return "other";
    default:
      return "";
  }
}

Primitive PrimitiveOf(std::string_view function) {
  // Abseil's C functions end in the name of its release.
  if (function.starts_with("AbslInternal")) function = function.substr(0, function.find('_'));
  const auto [owner, name] = LastPartsOf(function);
  if (name.empty()) return Primitive::kNone;
  // C libraries put their own name in front, as in `uv_mutex_lock`.
  const bool has_prefix =
      name.size() > 2 && !IsJargon(name[0]) && IsIn(" mutex rwlock spinlock cond sem ", name[1]);
  const Primitive own = std::all_of(name.begin() + (has_prefix ? 1 : 0), name.end(), IsJargon)
                            ? PrimitiveAmong(name)
                            : Primitive::kNone;
  // `LockManager` is no lock, but `InstrumentedMutex` and `lock_guard` are.
  Words kind = owner;
  while (!kind.empty() && IsIn(kFillerWords, kind.back())) kind.pop_back();
  const Primitive of_owner = kind.empty() ? Primitive::kNone : PrimitiveAmong({kind.back()});
  // Abseil's mutex has a semaphore for each thread, which its condition variable uses too.
  if (std::ranges::count(name, "synch") + std::ranges::count(name, "per") +
              std::ranges::count(owner, "per") !=
          0 &&
      own != Primitive::kNone)
    return Primitive::kPlumbing;
  if (own == Primitive::kCondition || of_owner == Primitive::kNone ||
      (of_owner != Primitive::kLock && of_owner != Primitive::kCondition &&
       !IsIn(" futex waiter parker ", kind.back())))
    return own;
  return of_owner;
}

bool MentionsLock(std::string_view function) {
  return HasAny(kLockWords, LastPartsOf(function).second);
}

}  // namespace dowse::capture
