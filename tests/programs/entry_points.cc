// entry_points LIBRARY NAME:ARGUMENTS...: calls each function once, and keeps what it gives.
//
// Each letter stands for an argument, as in `ArgumentFor`. A block that is passed in comes from
// `Doomed`, so none of those may be live at the end.
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "program.h"

using Function = void* (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static void* library;
static void* heap;
static void* place;

template <typename... Arguments>
static void* Call(const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  CHECK(function != nullptr);
  return Use(reinterpret_cast<void* (*)(Arguments...)>(function)(arguments...));
}

KEEP void* Doomed(bool is_aligned) {
  if (dlsym(library, "mi_malloc") != nullptr)
    return is_aligned ? Call("mi_malloc_aligned", 40L, 64L) : Call("mi_malloc", 40L);
  return is_aligned ? Call("memalign", 64L, 40L) : Call("malloc", 40L);
}

static uintptr_t ArgumentFor(char letter, bool is_aligned) {
  const auto word = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  switch (letter) {
    case 'n':  // A size,
      return 40;
    case 'c':  // count,
      return 3;
    case 'a':  // alignment,
      return 64;
    case 'o':  // or offset.
      return 8;
    case 'p':
      return word(Doomed(is_aligned));
    case 'P':
      return word(&(place = Doomed(is_aligned)));
    case 'r':  // Room for a result.
      return word(&place);
    case 's':
      return word("/usr");
    case 'w':  // It fills 32 bytes, whether its letters are taken to have two or four.
      return word(L"\x10101\x10101\x10101\x10101\x10101\x10101\x10101");
    case 'e':
      return word("ENTRY_POINTS");
    case 'h':
      return word(heap);
    case 't':
      return word(Call("mi_heap_theap", heap));
    default:
      return 0;
  }
}

KEEP void Kept(Function function, const std::array<uintptr_t, 6>& given) {
  Use(function(given[0], given[1], given[2], given[3], given[4], given[5]));
}

int main(int count, char** words) {
  library = dlopen(words[1], RTLD_NOW);
  CHECK(library != nullptr);
  if (dlsym(library, "mi_heap_new") != nullptr) heap = Call("mi_heap_new");
  for (int word = 2; word < count; ++word) {
    char* colon = strchr(words[word], ':');
    *colon = '\0';
    const std::string_view letters = colon + 1;
    std::array<uintptr_t, 6> arguments{};
    for (size_t i = 0; i < letters.size(); ++i)
      arguments.at(i) = ArgumentFor(letters[i], letters.find('a') != std::string_view::npos);
    Kept(reinterpret_cast<Function>(dlsym(library, words[word])), arguments);
  }
  SayOk();
}
