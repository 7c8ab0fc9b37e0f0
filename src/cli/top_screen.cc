#include "cli/top_screen.h"

#include <algorithm>
#include <clocale>

#include "base/files.h"
#include "base/units.h"
#include "cli/render/charts.h"
#include "cli/render/page.h"

// Its macros have names such as erase and move.
#define NCURSES_NOMACROS
#include <curses.h>
#undef OK

namespace dowse::cli {
namespace {

using analysis::Activity;

constexpr int kHeadingRows = 4;
constexpr int kEscape = 27;

void PutLine(int row, const std::string& text, int style = A_NORMAL) {
  const std::string shown = Shortened(text, std::max(COLS, 2));
  attrset(style);
  mvhline(row, 0, ' ' | style, COLS);
  mvaddstr(row, 0, shown.c_str());
}

std::string Rate(double bytes, bool is_signed) {
  if (std::abs(bytes) < 0.5) return "0";
  return (is_signed ? SignedAmount : Amount)(bytes, analysis::Metric::kLive) + "/s";
}

}  // namespace

Result<std::unique_ptr<TopScreen>> TopScreen::Open() {
  // Like all of dowse's output, it is UTF-8.
  std::setlocale(LC_CTYPE, "C.UTF-8");  // NOLINT(concurrency-mt-unsafe): only curses reads it
  if (newterm(nullptr, stdout, stdin) == nullptr)
    return Error("this terminal's type is not known; check TERM, or use `dowse report`");
  cbreak();
  noecho();
  nodelay(stdscr, true);
  keypad(stdscr, true);
  set_escdelay(50);
  curs_set(0);
  return std::make_unique<TopScreen>();
}

TopScreen::~TopScreen() { endwin(); }

void TopScreen::Show(TopPicture picture) {
  picture_ = std::move(picture);
  if (!picture_.has_heap && picture_.has_cpu) order_ = Order::kCpu;
  Sort();
}

void TopScreen::Sort() {
  constexpr std::array kKeys{&Activity::live_bytes, &Activity::growth_per_second,
                             &Activity::allocated_per_second, &Activity::cpu_share};
  std::vector<Activity>& rows = picture_.activities.functions;
  std::ranges::stable_sort(rows, std::greater(), kKeys.at(IndexOf(order_)));
  const auto found = std::ranges::find_if(rows, [this](const Activity& row) {
    return chosen_ && row.place.function == chosen_->function &&
           row.place.library == chosen_->library;
  });
  cursor_ = found != rows.end() ? static_cast<int>(found - rows.begin()) : 0;
}

bool TopScreen::Obey(int key, const capture::Model& model) {
  const std::vector<Activity>& rows = picture_.activities.functions;
  const int page = std::max(LINES - kHeadingRows - 2, 1);
  const std::map<int, int> moves{
      {KEY_UP, -1},       {'k', -1},         {KEY_DOWN, 1},          {'j', 1},
      {KEY_PPAGE, -page}, {KEY_NPAGE, page}, {KEY_HOME, -(1 << 30)}, {KEY_END, 1 << 30}};
  const size_t order =
      key < 128 ? std::string_view("lgac").find(static_cast<char>(key)) : std::string_view::npos;
  const bool opens = key == '\n' || key == KEY_ENTER || key == KEY_RIGHT;
  if (key == ' ' || key == 'p') {
    is_paused_ = !is_paused_;
  } else if (order != std::string_view::npos) {
    order_ = static_cast<Order>(order);
    chosen_.reset();
    Sort();
  } else if (!stack_.empty() && moves.contains(key)) {
    first_of_stack_ =
        std::clamp(first_of_stack_ + moves.at(key), 0, static_cast<int>(stack_.size()) - 1);
  } else if (!stack_.empty() && (opens || key == kEscape || key == KEY_LEFT)) {
    stack_.clear();
  } else if (!rows.empty() && moves.contains(key)) {
    cursor_ = std::clamp(cursor_ + moves.at(key), 0, static_cast<int>(rows.size()) - 1);
    chosen_ = rows[cursor_].place;
  } else if (!rows.empty() && opens) {
    first_of_stack_ = 0;
    for (const analysis::Call call : analysis::CallsFrom(model, rows[cursor_].site))
      stack_.push_back(analysis::PlaceOf(model, call));
  }
  return key != 'q';
}

bool TopScreen::Serve(const capture::Model& model) {
  for (int key = 0; (key = getch()) != ERR;) {
    if (!Obey(key, model)) return false;
  }
  Draw();
  return true;
}

std::vector<std::string> TopScreen::CellsOf(const Activity& activity) const {
  constexpr std::array kShapes{&Activity::live, &Activity::live, &Activity::allocated,
                               &Activity::cpu};
  const auto heap = [this](std::string text) { return picture_.has_heap ? std::move(text) : ""; };
  return {heap(FormatBytes(std::max(activity.live_bytes, 0.0))),
          heap(Rate(activity.growth_per_second, /*is_signed=*/true)),
          heap(Rate(activity.allocated_per_second, /*is_signed=*/false)),
          picture_.has_cpu ? fmt::format("{:.1f}%", 100 * activity.cpu_share) : "",
          COLS >= 100 ? Sparkline(activity.*kShapes.at(IndexOf(order_)))
                      : Sparkline(std::span(activity.*kShapes.at(IndexOf(order_))).last(8)),
          FunctionOf(activity.place),
          COLS >= 90 ? FileAndLine(activity.place) : ""};
}

void TopScreen::DrawTable(int first_row, int rows) {
  const std::vector<Activity>& functions = picture_.activities.functions;
  first_shown_ = std::clamp(first_shown_, std::max(cursor_ - std::max(rows - 3, 0), 0), cursor_);
  // The widths are fixed, so that the columns keep still.
  Rows table{
      {"    live", "      growth", "  allocated", picture_.has_cpu ? "   cpu" : "", "", "function"},
      CellsOf(picture_.activities.total)};
  table[0][IndexOf(order_)] += "▼";
  table[1][5] = "all";
  for (int i = first_shown_;
       i < std::min<ptrdiff_t>(std::ssize(functions), first_shown_ + rows - 2); ++i)
    table.push_back(CellsOf(functions[i]));
  int row = 0;
  for (const std::string& line : LayOut(table, "rrrrlnf", COLS)) {
    const int style = row - 2 == cursor_ - first_shown_ ? A_REVERSE : A_NORMAL;
    PutLine(first_row + row, line, row < 2 ? A_BOLD : style);
    ++row;
  }
  if (functions.empty())
    PutLine(first_row + 3, "  Nothing has been allocated or sampled yet.", A_DIM);
}

void TopScreen::Draw() {
  erase();
  PutLine(0, picture_.title, A_BOLD);
  PutLine(1, (is_paused_ ? "PAUSED  " : "") + picture_.status);
  PutLine(2, picture_.warning, A_DIM);
  const int first_row = kHeadingRows - 1;
  const int rows = LINES - first_row - 1;
  if (stack_.empty()) {
    DrawTable(first_row, rows);
  } else {
    Rows table{{"The heaviest stack"}};
    for (int i = first_of_stack_;
         i < std::min<ptrdiff_t>(std::ssize(stack_), first_of_stack_ + rows - 1); ++i)
      table.push_back({FunctionOf(stack_[i]), FileAndLine(stack_[i])});
    int row = first_row;
    for (const std::string& line : LayOut(table, "nf", COLS))
      PutLine(row, line, row == first_row ? A_BOLD : A_NORMAL), ++row;
  }
  PutLine(LINES - 1,
          stack_.empty()
              ? " Sort: l live, g growth, a allocated, c cpu | Enter stack | Space pause | q quit"
              : " Esc back | ↑↓ scroll | q quit",
          A_REVERSE);
  refresh();
}

}  // namespace dowse::cli
