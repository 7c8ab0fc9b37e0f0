// What is to be patched of one allocator in one module, or why nothing can be.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "patching/call_graph.h"
#include "wire/patches.h"

namespace dowse::patching {

struct Entry {
  std::string_view name;
  wire::EntryPoint point;
};
using Entries = std::map<uint64_t, Entry>;  // By address, since one function may have many names.

Functions AddressesOf(const Entries& entries);

struct Plan {
  wire::PatchPlan head{};
  std::vector<wire::PatchSite> sites;  // None if it is refused.

  static Plan For(const Module& module, std::string_view name, wire::PatchPurpose purpose);

  // The problem is a clause, such as "its file is stripped", and perhaps a sentence of advice.
  void Refuse(const std::string& problem);
  void SetProblem(const std::string& problem);

  // Refuses the plan unless all can be patched.
  void AddSites(Module& module, const Entries& entries);
  void SetCode(Module& module, const Functions& functions);

  // For the module loaded at `bias`. False if there is no room.
  bool AppendTo(wire::PatchPlans& plans, uint64_t bias) const;
};

// A function's name for a message.
std::string Describe(const Module& module, uint64_t function);

// Where its debug file would be found.
std::string AdviceForStripped(const Module& module);

}  // namespace dowse::patching
