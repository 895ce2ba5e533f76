// What `precision="int8"` and `"int4"` do. It rounds the constant weights of matmuls to codes, and
// has their rows rounded as the model runs, each by itself. Layers too small to gain stay in float.
// So does all between the layers: residuals, norms, activations and attention. For convolutions,
// see quantise_convs.h.
//
//   int8   weights with a scale for each column, and rows with a scale each
//   int4   weights with a zero and a scale for each 32 of a column, and int8 rows in such blocks
//
// Before int8 rows are rounded, their channels are balanced against the weights' and mixed by a
// Hadamard rotation, which spreads outliers. A row that cannot be rotated has a zero as well.
//
// With either, a large table that is looked up becomes int8, with a scale for each row. But in int4
// a head over such a table's rows keeps 6 bits, and the table then shares those or has 4. Where a
// source has quantised only the weights, those stay as they are, and the rows are rounded to fit.
#pragma once

#include <functional>
#include <optional>

#include "ir/graph/graph.h"
#include "passes/analysis/conv_plan.h"
#include "passes/optimize/quantise_weights.h"

namespace trivet {

struct Quantisation {
  int64_t bits = 8;
  /// The most that two neighbouring int8 weights may add up to, if the target gains by a limit.
  /// A model with a head over a table's rows does without it.
  std::optional<int64_t> pair_limit;
  PlanConv plan_conv;  ///< Without it, convolutions stay in float.
  /// If set, it gives what takes a layer's place, from its exact result and its rounded one.
  std::function<Value(const Node& layer, Value exact, Value rounded)> choose;
  AfterReading after_reading = [](int64_t) {};
};

Graph quantise_layers(const Graph& graph, const Quantisation& how);

}  // namespace trivet
