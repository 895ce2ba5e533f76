// The loss operators.
#include "ops/nn/losses.h"

#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"

namespace trivet::onnx {
namespace {

Value total(Value x) { return ops::reshape(ops::sum(x, axis_range(0, x.rank())), {}); }

Value loss(NodeReader& node, Value log_probabilities) {
  const auto [each, weights] = ops::negative_log_likelihood(
      log_probabilities, node.input(1), node.optional_input(2), node.integer("ignore_index"));
  const std::string_view reduction = node.text("reduction").value_or("mean");
  if (reduction == "none") return each;
  require(reduction == "sum" || reduction == "mean", "reduction cannot be {}", quote(reduction));
  return reduction == "sum" ? total(each) : total(each) / total(weights);
}

Values negative_log_likelihood(NodeReader& node) { return {loss(node, node.input(0))}; }

Values softmax_cross_entropy(NodeReader& node) {
  const Value log_probabilities = ops::log_softmax(node.input(0), {1});
  return {loss(node, log_probabilities), log_probabilities};
}

}  // namespace

const OperatorTable loss_operators{
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
};

}  // namespace trivet::onnx
