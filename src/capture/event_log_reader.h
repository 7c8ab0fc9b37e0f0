// The part of reading an update that concerns time samples, events and labels. As in reader.cc,
// false means that the input makes no sense, and nothing unsound has been added.
#pragma once

#include "capture/model.h"

namespace dowse::capture {

// What cells and events refer to.
bool AddEventLogNames(const proto::Update& update, Model& model);

bool AddLocks(const proto::Update& update, Model& model);
bool AddSamples(const proto::Samples& samples, Model& model);
bool AddEvents(const proto::Events& events, Model& model);

bool AddInspections(const proto::Update& update, Model& model);

}  // namespace dowse::capture
