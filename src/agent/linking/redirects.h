// Sends calls of a library's function to a hook that the loader knows nothing of.
//
// The defining symbol is rewritten, so lazy binding, later libraries and dlsym all find the hook.
// Then each slot that was already bound to that very function is rewritten too. Undoing both needs
// no list of slots. Only one thread at a time may change redirects.
#pragma once

#include <link.h>
#include <cstdint>

namespace dowse::agent {

// Does nothing if the object does not define the function. The object must never be unloaded.
void Redirect(const link_map& object, const char* name, void* hook);

// The redirects so far are never withdrawn.
void KeepRedirects();
void WithdrawRedirects();

enum class Reach : uint8_t {
  kEveryLibrary,  // Takes the loader's lock on its list.
  kWithoutLock,   // With several threads, only the libraries that can never be unloaded.
};

// Brings symbols and slots into line with the calls above. Returns how many could not be changed.
uint32_t ApplyRedirects(Reach reach);

// The function that this hook stands in for, or else the address itself.
void* OriginalOf(void* address);

}  // namespace dowse::agent
