// The program and its libraries in an image. Their files are opened only as names are needed.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "snapshot/image/image.h"
#include "snapshot/modules/debug_index.h"
#include "symbols/symbolizer.h"
#include "unwind/call_frames.h"

namespace dowse::snapshot {

struct DebugSearch {
  std::vector<std::string> directories;
  symbols::Reach reach = symbols::Reach::kServers;
};

struct Variable : Range {
  const char* symbol = "";
};

class Module {
 public:
  Module(const Image& image, const process::Region& first, const DebugSearch& debug_search)
      : image_(image), first_(first), debug_search_(debug_search) {}

  // False unless its headers are in the image.
  bool ReadHeaders();

  const std::string& path() const { return first_.path; }
  bool is_dowses() const;

  // Those that may not be had are null.
  const std::shared_ptr<const elf::Binary>& binary();
  unwind::CallFrames* call_frames();
  DebugIndex* debug_index();
  symbols::Symbolizer* symbolizer();

  // The one at that address, or else the next. Null if there is none.
  const Variable* VariableFrom(uint64_t address);
  const Variable* ThreadLocalFrom(uint64_t offset);
  uint64_t AddressOf(std::string_view exported_name);

  // Where they are if it is the executable.
  Range ThreadLocalsAsFirstAt(uint64_t thread_pointer) const;

  std::vector<Range> loaded_segments;  // Anything may be mapped in the gaps between them.
  uint64_t bias = 0;
  std::vector<Range> data;  // What is writable.
  uint64_t thread_local_bytes = 0;
  bool is_executable = false;
  bool has_interpreter = false;

 private:
  void ReadVariables();

  const Image& image_;
  const process::Region& first_;
  const DebugSearch& debug_search_;
  std::optional<std::shared_ptr<const elf::Binary>> binary_;
  std::optional<unwind::CallFrames> call_frames_;
  std::optional<symbols::Symbolizer> symbolizer_;
  std::optional<DebugIndex> debug_index_;
  uint64_t thread_local_alignment_ = 1;
  bool has_variables_ = false;
  std::vector<Variable> variables_;  // These two are sorted and apart.
  std::vector<Variable> thread_locals_;
};

class Modules {
 public:
  Modules(const Image& image, DebugSearch debug_search);
  Modules(const Modules&) = delete;
  Modules& operator=(const Modules&) = delete;

  Module* At(uint64_t address) const;
  std::span<const std::unique_ptr<Module>> all() const { return modules_; }

  // Holds all those of a thread that were there from its start.
  Range ThreadLocalsAt(uint64_t thread_pointer) const;

 private:
  struct Segment : Range {
    Module* module;
  };

  DebugSearch debug_search_;
  std::vector<std::unique_ptr<Module>> modules_;
  std::vector<Segment> segments_;  // By address.
};

// The one with CPython in it, or null.
Module* FindPython(const Modules& modules);

}  // namespace dowse::snapshot
