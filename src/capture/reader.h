// Reads a capture, trusting nothing in it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/files.h"
#include "base/status.h"
#include "capture/model.h"
#include "capture/stack_folder.h"

namespace dowse::capture {

// Whether the history is needed. That of a regular file is always known, since it can be read
// again.
enum class Detail : uint8_t { kTotals, kEveryTick };

// A file that is cut off or damaged gives all that comes before the fault, and says so in
// `integrity`. It is an error only if that leaves no process.
Result<Model> ReadCapture(const std::string& path, Detail detail,
                          InterpreterFrames frames = InterpreterFrames::kFolded);
Result<Model> ReadCapture(int fd, const std::string& name, Detail detail,
                          InterpreterFrames frames = InterpreterFrames::kFolded);

// Reads a capture's totals while it is being written, and keeps nothing that grows with time.
class CaptureFollower {
 public:
  explicit CaptureFollower(UniqueFd file, Detail detail = Detail::kTotals);
  CaptureFollower(const CaptureFollower&) = delete;
  CaptureFollower& operator=(const CaptureFollower&) = delete;
  ~CaptureFollower();

  // False if no whole chunk has come yet. The model then has that chunk's ticks, samples, RSS,
  // events and dumps.
  bool ReadChunk();

  const Model& model() const { return model_; }

 private:
  struct Parts;

  UniqueFd file_;
  Model model_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace dowse::capture
