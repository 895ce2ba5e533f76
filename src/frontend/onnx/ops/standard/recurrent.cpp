// RNN, GRU and LSTM.
#include "ops/nn/recurrent.h"

#include <algorithm>
#include <cctype>

#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

using Names = std::vector<std::string_view>;
using Activations = std::vector<ops::Activation>;

/// A list of numbers, from which each activation that needs one takes the next.
class Supply {
 public:
  Supply(NodeReader& node, std::string_view name)
      : values_(node.reals(name).value_or(std::vector<float>())) {}

  double next(double otherwise) { return taken_ < values_.size() ? values_[taken_++] : otherwise; }

 private:
  std::vector<float> values_;
  size_t taken_ = 0;
};

ops::Activation find_activation(std::string_view given, Supply& alphas, Supply& betas) {
  std::string name(given);
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (name == "sigmoid") return ops::sigmoid;
  if (name == "tanh") return ops::tanh;
  if (name == "relu") return ops::relu;
  if (name == "softplus") return ops::softplus;
  if (name == "softsign") return ops::softsign;
  if (name == "elu") return [a = alphas.next(1)](Value x) { return ops::elu(x, a); };
  if (name == "thresholdedrelu") {
    return [a = alphas.next(1)](Value x) { return ops::thresholded_relu(x, a); };
  }
  if (name == "leakyrelu") {
    return [a = alphas.next(0.01)](Value x) { return ops::leaky_relu(x, ops::scalar_like(x, a)); };
  }
  if (name == "hardsigmoid") {
    return
        [a = alphas.next(0.2), b = betas.next(0.5)](Value x) { return ops::hard_sigmoid(x, a, b); };
  }
  const double a = alphas.next(1);
  if (name == "affine") return [a, b = betas.next(0)](Value x) { return x * a + b; };
  require(name == "scaledtanh", "there is no activation {}", quote(given));
  return [a, b = betas.next(1)](Value x) { return ops::tanh(x * b) * a; };
}

/// What tells the three layers apart.
struct Kind {
  int64_t gates;
  size_t states;
  Names activations;  ///< Of one direction, by default.
};

/// Reads what the three layers have in common, and joins the results of their directions.
class LayerReader {
 public:
  LayerReader(NodeReader& node, Kind kind) : node_(node), kind_(std::move(kind)) {
    const std::string_view direction = node.text("direction").value_or("forward");
    require(direction == "forward" || direction == "reverse" || direction == "bidirectional",
            "direction is {}, not \"forward\", \"reverse\" or \"bidirectional\"", quote(direction));
    directions_ = direction == "bidirectional" ? 2 : 1;
    backward_ = direction == "reverse";
    const int64_t layout = node.opset() >= 14 ? node.integer("layout").value_or(0) : 0;
    require(layout == 0 || layout == 1, "layout is {}, not 0 or 1", layout);
    batch_first_ = layout == 1;
    const Value x = node.input(0);
    const Value r = node.input(2);
    require(x.rank() == 3 && node.input(1).rank() == 3 && r.rank() == 3 && is_float(x.dtype()),
            "X, W and R must be floats with 3 axes, but are {}, {} and {}", x.type(),
            node.input(1).type(), r.type());
    input_ = swap_if_batch_first(x);
    const std::optional<int64_t> hidden = node.integer("hidden_size");
    hidden_ = hidden ? *hidden : r.dim(2);
    read_activations();
  }

  /// One direction's part of an input that has `shape` for each. Zeros, if it is left out.
  Value part_of(Value x, int64_t direction, const Dims& shape, const std::string& what) const {
    if (!x) return ops::broadcast_to(ops::scalar_like(input_, 0), shape);
    x = ops::conform(x, join({directions_}, shape), what);
    return ops::reshape(ops::narrow(x, 0, direction, 1), shape);
  }

  const Dim& hidden() const { return hidden_; }

  const ops::Activation& activation(int64_t direction, size_t number) const {
    return activations_[direction * kind_.activations.size() + number];
  }

  /// The same, with its input within `clip`.
  ops::Activation clipped(int64_t direction, size_t number) const {
    const ops::Activation& plain = activation(direction, number);
    const std::optional<double> limit = node_.real("clip");
    if (!limit) return plain;
    require(*limit > 0, "clip is {}, and must be positive", *limit);
    return [plain, limit = *limit](Value x) {
      const Value low = ops::scalar_like(x, -limit);
      return plain(ops::clip(x, low, ops::scalar_like(x, limit)));
    };
  }

  /// The node's outputs. `run` makes one direction.
  Values outputs(const std::function<Values(const ops::Recurrence&, int64_t)>& run) const {
    Values sequences;
    std::vector<Values> states(kind_.states);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const ops::Recurrence layer = recurrence(direction);
      const Values results = run(layer, direction);
      sequences.push_back(ops::unsqueeze(results.back(), {1}));
      for (size_t i = 0; i < states.size(); ++i) {
        states[i].push_back(ops::unsqueeze(zero_if_empty(results[i], layer), {0}));
      }
    }
    const Value y = ops::concat(sequences, 1);
    Values outputs{batch_first_ ? ops::transpose(y, {2, 0, 1, 3}) : y};
    for (const Values& parts : states)
      outputs.push_back(swap_if_batch_first(ops::concat(parts, 0)));
    return outputs;
  }

 private:
  Value swap_if_batch_first(Value x) const {
    return x && batch_first_ ? ops::transpose(x, {1, 0, 2}) : x;
  }

  void read_activations() {
    const size_t each = kind_.activations.size();
    Names twice = kind_.activations;
    twice.insert(twice.end(), kind_.activations.begin(), kind_.activations.end());
    const Names names = node_.texts("activations").value_or(twice);
    // Exporters write out RNN's default, which is for two directions, even where there is one.
    require(names.size() == directions_ * each || names.size() == 2 * each,
            "it takes {} activations, not {}", directions_ * each, names.size());
    Supply alphas(node_, "activation_alpha");
    Supply betas(node_, "activation_beta");
    for (const std::string_view name : names) {
      activations_.push_back(find_activation(name, alphas, betas));
    }
  }

  ops::Recurrence recurrence(int64_t direction) const {
    const Dim& batch = input_.dim(1);
    const Dim rows = kind_.gates * hidden_;
    ops::Recurrence layer{.input = input_, .backward = backward_ || direction == 1};
    layer.weights = part_of(node_.input(1), direction, {rows, node_.input(1).dim(2)}, "W");
    layer.hidden_weights = part_of(node_.input(2), direction, {rows, hidden_}, "R");
    const Value biases = part_of(node_.optional_input(3), direction, {2 * rows}, "B");
    layer.bias = ops::narrow(biases, 0, 0, rows);
    layer.hidden_bias = ops::narrow(biases, 0, rows, rows);
    if (const Value lengths = node_.optional_input(4)) {
      layer.lengths = ops::conform(lengths, {batch}, "sequence_lens");
    }
    for (size_t i = 0; i < kind_.states; ++i) {
      const Value initial = swap_if_batch_first(node_.optional_input(5 + i));
      layer.state.push_back(
          part_of(initial, direction, {batch, hidden_}, i == 0 ? "initial_h" : "initial_c"));
    }
    return layer;
  }

  /// ONNX leaves the last state of an empty sequence open. ONNX Runtime gives zeros.
  static Value zero_if_empty(Value state, const ops::Recurrence& layer) {
    const Value lengths = layer.lengths ? ops::unsqueeze(layer.lengths, {1})
                                        : ops::sizes(state.graph(), {layer.input.dim(0)}, {});
    const Value has_steps = ops::less(ops::scalar_like(lengths, 0), lengths);
    return ops::select(has_steps, state, ops::scalar_like(state, 0));
  }

  NodeReader& node_;
  Kind kind_;
  int64_t directions_;
  bool backward_;
  bool batch_first_;
  Value input_;
  Dim hidden_;
  Activations activations_;
};

Values rnn(NodeReader& node) {
  const LayerReader reader(node, {.gates = 1, .states = 1, .activations = {"Tanh"}});
  return reader.outputs([&](const ops::Recurrence& layer, int64_t direction) {
    return ops::rnn(layer, reader.clipped(direction, 0));
  });
}

Values gru(NodeReader& node) {
  const LayerReader reader(node, {.gates = 3, .states = 1, .activations = {"Sigmoid", "Tanh"}});
  return reader.outputs([&](const ops::Recurrence& layer, int64_t direction) {
    return ops::gru(layer, {reader.clipped(direction, 0), reader.clipped(direction, 1),
                            node.flag("linear_before_reset")});
  });
}

Values lstm(NodeReader& node) {
  const LayerReader reader(node,
                           {.gates = 4, .states = 2, .activations = {"Sigmoid", "Tanh", "Tanh"}});
  return reader.outputs([&](const ops::Recurrence& layer, int64_t direction) {
    Value peepholes = node.optional_input(7);
    if (peepholes) peepholes = reader.part_of(peepholes, direction, {3 * reader.hidden()}, "P");
    // `clip` bounds the gates' sums, and not the cells.
    return ops::lstm(layer,
                     {reader.clipped(direction, 0), reader.clipped(direction, 1),
                      reader.activation(direction, 2), peepholes, node.flag("input_forget")});
  });
}

}  // namespace

const OperatorTable recurrent_operators{
    {"GRU", gru},
    {"LSTM", lstm},
    {"RNN", rnn},
};

}  // namespace trivet::onnx
