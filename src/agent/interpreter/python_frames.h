// Sends a thread's Python frames, and each code object as it first appears in them.
#pragma once

namespace dowse::agent {

// Code objects are freed, and others take their addresses. Calling either twice does no harm.
void HookCodeFrees();
void UnhookCodeFrees();

}  // namespace dowse::agent
