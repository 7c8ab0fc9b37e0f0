#include "analysis/summaries/function_times.h"

#include <algorithm>
#include <string>
#include <utility>

#include "analysis/stacks/function_numbers.h"

namespace dowse::analysis {
namespace {

using capture::CellId;
using capture::Model;
using capture::StackId;

class FunctionTable {
 public:
  explicit FunctionTable(const Model& model) : model_(model) {}

  void Add(CellId cell, const ValueWithError& figure, Call site) {
    const Call leaf = site;
    for (; site.stack != StackId{}; site = {model_.stacks[site.stack].caller, 0}) {
      const std::vector<uint32_t>& functions = FunctionsAt(site.stack);
      for (size_t depth = site.inline_depth; depth < functions.size(); ++depth) {
        Sum& sum = sums_[functions[depth]];
        if (std::exchange(sum.last_cell, cell) != cell) sum.row.total += figure;
      }
    }
    if (leaf.stack == StackId{}) return;
    Sum& sum = sums_[FunctionsAt(leaf.stack)[leaf.inline_depth]];
    sum.row.figure += figure;
    sum.callers.Add(model_.cells[cell].stack, figure.value());
    if (figure.value() > sum.heaviest) {
      sum.heaviest = figure.value();
      sum.heaviest_call = leaf;
    }
  }

  std::vector<FunctionRow> TakeRows(const Sites& sites, double whole) {
    std::vector<FunctionRow> rows;
    for (Sum& sum : sums_) {
      if (sum.row.total.value() < 0.5) continue;
      sum.row.place = numbers_[&sum - sums_.data()];
      // The whole is known, so a function that has nearly all of it is not in doubt.
      for (ValueWithError* figure : {&sum.row.figure, &sum.row.total})
        figure->estimate.variance *= 1 - figure->value() / whole;
      if (sum.heaviest > 0) {
        // A function may have lines in several files, as with `#line`.
        Place heaviest = PlaceOf(model_, sum.heaviest_call);
        sum.row.place.file = std::move(heaviest.file);
        sum.row.place.line = heaviest.line;
        sum.row.caller = sum.callers.Heaviest(model_, sites);
      }
      rows.push_back(std::move(sum.row));
    }
    return rows;
  }

 private:
  struct Sum {
    FunctionRow row;
    CallerTally callers;
    CellId last_cell{};
    double heaviest = 0;
    Call heaviest_call;
  };

  const std::vector<uint32_t>& FunctionsAt(StackId stack) {
    const std::vector<uint32_t>& functions = numbers_.At(stack);
    sums_.resize(numbers_.size());
    return functions;
  }

  const Model& model_;
  FunctionNumbers numbers_{model_};
  std::vector<Sum> sums_;
};

}  // namespace

std::vector<FunctionRow> ByFunction(const Model& model, const Measurement& measurement,
                                    const Sites& sites) {
  FunctionTable table(model);
  for (const CellId id : model.cells.ids()) {
    if (measurement.cells[id].value != 0)
      table.Add(id, measurement.FigureOf(model, id), sites.SiteOf(model.cells[id].stack));
  }
  std::vector<FunctionRow> rows = table.TakeRows(sites, measurement.total.value());
  std::ranges::stable_sort(rows, std::greater(), [](const FunctionRow& row) {
    return std::pair(row.figure.value(), row.total.value());
  });
  return rows;
}

}  // namespace dowse::analysis
