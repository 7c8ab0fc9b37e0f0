// Numbers the threads of all processes in the present file.
#pragma once

#include <cstdint>
#include <string>

#include "capture/capture.pb.h"
#include "capture/ids.h"

namespace dowse::collector {

class ThreadRows {
 public:
  // New rows are added to `update`.
  explicit ThreadRows(capture::proto::Update& update) : update_(update) {}

  capture::ThreadId NewId() { return capture::ThreadId{++count_}; }

  // A later row with the same id renames the thread.
  void Add(capture::ThreadId id, capture::ProcessId process, int32_t tid, const std::string& name,
           uint64_t time_ns) {
    capture::proto::Thread& row = *update_.add_threads();
    row.set_id(IndexOf(id));
    row.set_process(IndexOf(process));
    row.set_tid(tid);
    row.set_name(name);
    row.set_time_ns(time_ns);
  }

  // For a new file.
  void StartOver() { count_ = 0; }

  uint32_t count() const { return count_; }

 private:
  capture::proto::Update& update_;
  uint32_t count_ = 0;
};

}  // namespace dowse::collector
