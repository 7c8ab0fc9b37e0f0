// The text of a bundle: one line of JSON, `["name", value]`, for each part. web/src/bundle.ts reads
// it.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace dowse::viewer {

using Json = nlohmann::ordered_json;

class Columns {
 public:
  void AddJson(std::string_view name, const Json& value) {
    text_ += Json::array({name, value}).dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  }

  // A column of numbers, with trailing zeros left out.
  template <typename Rows, typename Get>
  void Add(std::string_view name, const Rows& rows, Get get) {
    text_ += fmt::format(R"(["{}",[)", name);
    size_t needed = text_.size();
    for (const auto& row : rows) {
      const auto value = std::clamp(static_cast<double>(std::invoke(get, row)), -1e30, 1e30);
      if (std::abs(value) < 1e15 && value == std::trunc(value)) {
        const fmt::format_int digits(static_cast<int64_t>(value));
        text_.append(digits.data(), digits.size());
      } else {
        fmt::format_to(std::back_inserter(text_), "{}",
                       std::isnan(value) ? 0 : std::round(value * 100) / 100);
      }
      if (value != 0) needed = text_.size();
      text_ += ',';
    }
    text_.resize(needed);
    text_ += "]]\n";
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace dowse::viewer
