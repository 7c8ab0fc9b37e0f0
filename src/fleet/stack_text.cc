#include "fleet/stack_text.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace dowse::fleet {

using capture::FrameId;

std::vector<symbols::Location> CallsAt(const capture::Model& model, const capture::Frame& frame) {
  if (frame.is_cut()) return {{capture::CutName(frame.address)}};
  std::vector<symbols::Location> calls;
  for (const capture::Location& call : model.LocationsOf(frame))
    calls.push_back({model.strings[call.function], model.strings[call.file], call.line});
  return calls;
}

std::vector<FrameId> FramesOf(const capture::Model& model, capture::StackId stack) {
  std::vector<FrameId> frames;
  for (; stack != capture::StackId{}; stack = model.stacks[stack].caller)
    frames.push_back(model.stacks[stack].frame);
  std::ranges::reverse(frames);
  return frames;
}

std::string TextOf(const capture::Model& model, FrameId id) {
  const capture::Frame& frame = model.frames[id];
  const capture::proto::Module& module = model.modules[frame.module];
  auto calls = nlohmann::json::array();
  for (const symbols::Location& call : CallsAt(model, frame))
    calls.push_back({call.function, call.file, call.line});
  return nlohmann::json{module.path(), absl::BytesToHexString(module.build_id()), frame.address,
                        calls}
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

capture::StackId StackFrom(const std::string& text, formats::CaptureBuilder& builder) try {
  std::vector<FrameId> frames;
  for (const nlohmann::json& frame : nlohmann::json::parse(text)) {
    std::vector<symbols::Location> calls;
    for (const nlohmann::json& call : frame.at(3))
      calls.push_back({call.at(0).get<std::string>(), call.at(1).get<std::string>(),
                       call.at(2).get<uint32_t>()});
    const capture::ModuleId module = builder.ModuleFor(
        frame.at(0).get<std::string>(), absl::HexStringToBytes(frame.at(1).get<std::string>()));
    frames.push_back(builder.FrameFor(module, frame.at(2).get<uint64_t>(), calls));
  }
  return builder.StackOf(frames);
} catch (const nlohmann::json::exception&) {
  return {};
}

}  // namespace dowse::fleet
