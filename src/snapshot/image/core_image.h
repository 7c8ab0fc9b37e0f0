// The image in a core file, from the kernel or from gcore.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapshot/image/image.h"

namespace dowse::snapshot {

class CoreImage final : public Image {
 public:
  // An error completes a sentence that starts with the file's name.
  static Result<std::unique_ptr<CoreImage>> Open(UniqueFd file);

  void ForEachFilledPart(Range range, const RangeVisitor& visit) const override;
  UniqueFd OpenFileOf(const process::Region& region) const override;

 private:
  // A stretch of memory, and where its bytes are in the file.
  struct Segment : Range {
    uint64_t offset = 0;
  };

  size_t ReadSome(uint64_t address, std::span<std::byte> bytes) const override;
  Status ReadSegments();
  void ReadNotes(std::string_view notes);
  void ReadFileList(std::string_view note);
  void OpenMappedFiles();

  UniqueFd file_;
  std::vector<Segment> segments_;  // Sorted and apart.
  std::vector<process::Region> mapped_files_;
  std::map<std::string, UniqueFd> binaries_;  // Those that are still as they were.
  uint64_t address_in_main_stack_ = 0;
};

}  // namespace dowse::snapshot
