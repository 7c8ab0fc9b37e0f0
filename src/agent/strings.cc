// The agent's private copies of the C string functions. libc's may be interposed, as sanitizers do,
// by code that cannot run as early as the first malloc, or that objects to what the agent reads.
// None is on a fast path.
#include <cstddef>
#include <cstdint>

namespace {

size_t Span(const char* text, const char* set, bool is_in_set) {
  for (size_t length = 0;; ++length) {
    const char* member = set;
    while (*member != '\0' && *member != text[length]) ++member;
    if (text[length] == '\0' || (*member != '\0') != is_in_set) return length;
  }
}

}  // namespace

extern "C" {

void* memmove(void* to, const void* from, size_t bytes) noexcept {
  for (size_t i = 0; i < bytes; ++i) {
    const size_t at = to < from ? i : bytes - 1 - i;
    static_cast<char*>(to)[at] = static_cast<const char*>(from)[at];
  }
  return to;
}

void* memset(void* to, int value, size_t bytes) noexcept {
  for (size_t i = 0; i < bytes; ++i) static_cast<char*>(to)[i] = static_cast<char>(value);
  return to;
}

[[gnu::alias("memmove")]] void* memcpy(void* to, const void* from, size_t bytes) noexcept;

int memcmp(const void* left, const void* right, size_t bytes) noexcept {
  const auto* first = static_cast<const uint8_t*>(left);
  const auto* second = static_cast<const uint8_t*>(right);
  for (size_t i = 0; i < bytes; ++i) {
    if (first[i] != second[i]) return first[i] - second[i];
  }
  return 0;
}

void* memchr(void* start, int letter, size_t bytes) noexcept {
  for (auto* at = static_cast<char*>(start); bytes != 0; ++at, --bytes) {
    if (*at == static_cast<char>(letter)) return at;
  }
  return nullptr;
}

size_t strnlen(const char* text, size_t limit) noexcept {
  size_t length = 0;
  while (length < limit && text[length] != '\0') ++length;
  return length;
}

size_t strlen(const char* text) noexcept { return strnlen(text, SIZE_MAX); }
size_t strspn(const char* text, const char* set) noexcept { return Span(text, set, true); }
size_t strcspn(const char* text, const char* set) noexcept { return Span(text, set, false); }

int strncmp(const char* left, const char* right, size_t limit) noexcept {
  for (; limit != 0; --limit, ++left, ++right) {
    if (*left != *right || *left == '\0')
      return static_cast<unsigned char>(*left) - static_cast<unsigned char>(*right);
  }
  return 0;
}

int strcmp(const char* left, const char* right) noexcept { return strncmp(left, right, SIZE_MAX); }

char* strchr(char* text, int letter) noexcept {
  return static_cast<char*>(memchr(text, letter, strlen(text) + 1));
}

char* strstr(char* text, const char* part) noexcept {
  for (const size_t length = strlen(part); strncmp(text, part, length) != 0; ++text) {
    if (*text == '\0') return nullptr;
  }
  return text;
}

}  // extern "C"
