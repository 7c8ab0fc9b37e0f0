// A consumer keeps one kind of measurement for one process.
//
// To take a kind of record it has a method
//
//     bool Take(const wire::SomeRecord& record, const Origin& origin);
//
// which returns false if the record makes no sense. That ends the recording of the process. The
// record is a private copy and at least as long as its type, but its fields are as the program
// wrote them. time/supplied_sample_consumer.h is the shortest example, and the constructor of
// `Pipeline` lists them all.
//
// Two take no records, but look at the process from outside: RssMonitor and WallSampler. And for
// speed the pipeline calls MallocConsumer directly.
#pragma once

#include <cstdint>

#include "capture/capture.pb.h"
#include "collector/counting/aggregator.h"
#include "collector/counting/thread_table.h"
#include "collector/output/renumbering.h"

namespace dowse::collector {

// Who wrote a record, and the sample stack that its ring gave last.
struct Origin {
  Thread& thread;
  capture::StackId stack;
};

// Exchanges the ids of one file for those of the next.
struct NewIds {
  CellKey operator()(const CellKey& key) const {
    const auto& [thread, labels, stack] = key;
    return {threads.Keep(thread), tables.Keep(labels), tables.Keep(stack)};
  }

  Renumbering& tables;
  ThreadTable& threads;
};

class Consumer {
 public:
  Consumer() = default;
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  virtual ~Consumer() = default;

  // An update is about to be written. Add what is pending.
  virtual void Flush() {}

  // A dump is about to be taken. Count what is waiting for later records.
  virtual void BeforeDump() {}

  // The file gets nothing more about this process. Add what was being held back.
  virtual void EndFile() {}

  // The process goes on in a new file. Exchange every id that is kept, and add what still holds.
  virtual void CarryOver(const NewIds& /*ids*/) {}

  // The process has ended. This follows `EndFile`.
  virtual void Close() {}

  // Sets the consumer's fields in the process's row.
  virtual void Describe(capture::proto::Process& /*facts*/) const {}

  // For the memory guardrail: roughly what it holds, if that can grow.
  virtual uint64_t held_bytes() const { return 0; }
};

}  // namespace dowse::collector
