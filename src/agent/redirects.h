// Sends calls of a library's function to a hook that the loader knows nothing of.
//
// The defining symbol is rewritten, so lazy binding, later libraries and dlsym all find the hook.
// Then each slot that was already bound to that very function is rewritten too. Undoing both needs
// no list of slots. Only one thread at a time may change redirects.
#pragma once

#include <link.h>

namespace dowse::agent {

// Does nothing if the object does not define the function. The object must never be unloaded.
void Redirect(const link_map& object, const char* name, void* hook);

// Takes back every redirect, except the one to `kept_hook`.
void WithdrawRedirects(const void* kept_hook);

// Brings the slots into line with the calls above. It takes the loader's lock on its list, unless
// the caller knows that there is one thread.
void RebindSlots(bool locks);

// The function that this hook stands in for, or else the address itself.
void* OriginalOf(void* address);

}  // namespace dowse::agent
