// The screen of `dowse top`. It has the terminal for as long as it exists.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/summaries/recent_activity.h"

namespace dowse::cli {

struct TopPicture {
  std::string title;
  std::string status;
  std::string warning;
  bool has_heap = false;
  bool has_cpu = false;
  analysis::Activities activities;
};

class TopScreen {
 public:
  static Result<std::unique_ptr<TopScreen>> Open();
  TopScreen() = default;
  TopScreen(const TopScreen&) = delete;
  TopScreen& operator=(const TopScreen&) = delete;
  ~TopScreen();

  void Show(TopPicture picture);

  // Obeys the keys that have been typed, and draws. False once the user has quit.
  bool Serve(const capture::Model& model);

  bool is_paused() const { return is_paused_; }

 private:
  enum class Order : uint8_t { kLive, kGrowth, kAllocated, kCpu };

  bool Obey(int key, const capture::Model& model);
  void Sort();
  void Draw();
  void DrawTable(int first_row, int rows);
  std::vector<std::string> CellsOf(const analysis::Activity& activity) const;

  TopPicture picture_;
  Order order_ = Order::kLive;
  bool is_paused_ = false;
  std::optional<analysis::Place> chosen_;  // Once the user has moved, the cursor follows it.
  int cursor_ = 0;
  int first_shown_ = 0;
  std::vector<analysis::Place> stack_;  // Shown instead of the table.
  int first_of_stack_ = 0;
};

}  // namespace dowse::cli
