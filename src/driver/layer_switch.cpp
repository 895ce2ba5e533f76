#include "driver/layer_switch.h"

#include <algorithm>

#include "driver/comparison.h"
#include "driver/compile.h"
#include "ir/primitives/builder.h"

namespace trivet {
namespace {

/// Whether `number` lies in the range that the graph's last input gives.
Value is_chosen(Graph& graph, size_t number) {
  constexpr const char* name = "<quantised layers>";
  Value range = graph.find_input(name);
  if (!range) range = graph.input(name, {DType::I64, {2}});
  const auto bound = [&](int i) { return ops::reshape(ops::slice_axis(range, 0, i, 1, 1), {}); };
  const Value own = ops::scalar_like(range, static_cast<double>(number));
  const Value has_begun = ops::apply(Op::LessEqual, {bound(0), own});
  return ops::apply(Op::And, {has_begun, ops::apply(Op::Less, {own, bound(1)})});
}

}  // namespace

LayerSwitch::LayerSwitch(const Quantise& quantise, Quantisation how, CompileOptions options,
                         std::vector<Tensors> samples, RunModel run)
    : samples_(std::move(samples)), run_(std::move(run)) {
  how.choose = [&](const Node& layer, Value exact, Value rounded) {
    layers_.push_back({layer.id, layer.source});
    return ops::apply(Op::Select, {is_chosen(exact.graph(), layers_.size() - 1), rounded, exact});
  };
  Graph graph = quantise(how);
  if (layers_.empty()) return;
  options.precision = Precision::Own;
  options.cache = false;
  model_ = compile(std::move(graph), options);
  for (const Tensors& inputs : samples_) exact_.push_back(outputs(inputs, 0, 0));
}

double LayerSwitch::loss(int64_t first, int64_t end) const {
  double total = 0;
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    const Tensors found = outputs(samples_[sample], first, end);
    for (size_t i = 0; i < found.size(); ++i) {
      const double error =
          std::min(compare("", found[i], exact_[sample][i], {}).relative_error, 1e3);
      total += error * error;
    }
  }
  return total / static_cast<double>(samples_.size());
}

LayerSwitch::Tensors LayerSwitch::outputs(Tensors inputs, int64_t first, int64_t end) const {
  const Tensor range = inputs.emplace_back(DType::I64, std::vector<int64_t>{2});
  std::ranges::copy(std::array{first, end}, range.values<int64_t>().begin());
  return run_(model_.value(), inputs);
}

}  // namespace trivet
