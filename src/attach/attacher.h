// Takes requests to running processes, by ptrace where that is allowed and by a signal where not.
#pragma once

#include <chrono>
#include <functional>

#include "attach/address_map.h"
#include "attach/payload.h"
#include "attach/process_patches.h"
#include "attach/target.h"
#include "wire/attach_request.h"

namespace dowse::attach {

class Attacher {
 public:
  // Is given a listening socket for each network namespace that an attach leads into.
  using Listen = std::function<void(UniqueFd socket, ino_t network)>;

  Attacher(const Payload& payload, bool may_ptrace, Listen listen)
      : payload_(payload), may_ptrace_(may_ptrace), listen_(std::move(listen)) {}

  // Looks for a safe moment for about as long as `patience`. Returns what to give to WritePatches,
  // or zero.
  Result<uint64_t> Send(const Target& target, wire::AttachRequest request, ProcessPatches& patches,
                        std::chrono::milliseconds patience);

 private:
  const Payload& payload_;
  bool may_ptrace_;
  Listen listen_;
  TableCache tables_;
};

}  // namespace dowse::attach
