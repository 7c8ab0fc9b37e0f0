// The agent's side of the event API; src/wire/backend.h is the contract.
#pragma once

namespace dowse::agent {

// A process may have several agents. The first in the loader's order works, and the others are
// inert.
bool IsChosenAgent();

// Raises or lowers libdowse's flag, to match whether there is a recording.
void UpdateRecordingFlag();

// In a forked child, `connect` joins a new session, in which the thread keeps its labels.
void CarryLabelsThrough(void (*connect)());

}  // namespace dowse::agent
