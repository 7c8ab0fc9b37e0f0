// Sends calls of a library's function to a hook that the loader knows nothing of.
//
// The defining symbol is rewritten, so lazy binding, later libraries and dlsym all find the hook.
// Then each slot that was already bound to that very function is rewritten too. Undoing both needs
// no list of slots. Only one thread at a time may change redirects.
#pragma once

#include <link.h>
#include <cstdint>

namespace dowse::agent {

enum class Role : uint8_t {
  kOther,
  kAllocator,  // After an attach, copies of its address in global variables are rewritten too.
};

// False if the object's function cannot be redirected.
bool Redirect(const link_map& object, const char* name, void* hook, Role role);

// Call this before asking for more, while no library can be unloaded.
void ForgetUnloadedRedirects();

// The redirects so far are never withdrawn.
void KeepRedirects();
void WithdrawRedirects();

enum class Reach : uint8_t {
  kEveryLibrary,  // Takes the loader's lock on its lists.
  kWithoutLock,   // With several threads, only the libraries that can never be unloaded.
};

// These bring symbols and slots, or only one object's symbols, into line with the calls above. They
// return how many of an allocator's could not be changed.
uint32_t ApplyRedirects(Reach reach);
uint32_t RewriteSymbolsOf(const link_map& object);

// The hook that has been asked for, now or earlier. Null if there is none.
void* HookOn(const Elf64_Sym& symbol);

// The function that this hook stands in for, or else the address itself.
void* OriginalOf(void* address);

}  // namespace dowse::agent
