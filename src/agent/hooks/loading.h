// Keeps the allocators hooked while the program loads libraries.
#pragma once

namespace dowse::agent {

// For a preloaded agent, as it starts.
void HookPermanentExtensions();

// From now on each allocator is hooked as it is loaded, before anything can call it.
void HookLaterAllocators();

}  // namespace dowse::agent
