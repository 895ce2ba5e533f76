// Fourier transforms, windows and mel filters.
#include "ops/math/signal.h"

#include <array>

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/tensors.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Value one_element(NodeReader& node, size_t index, std::string_view what) {
  const Value value = node.input(index);
  require(product(value.shape()) == 1, "{} must be a scalar, but is {}", quote(what), value.type());
  return ops::reshape(value, {});
}

Dim size(NodeReader& node, size_t index, std::string_view what) {
  one_element(node, index, what);
  const Dim value = node.sizes(index, what)[0];
  node.graph().check({value, fmt::format("{} cannot be {{}}", what), {value}});
  return max(value, 0);
}

int64_t dft_axis(NodeReader& node) {
  if (node.opset() < 20) return node.integer("axis").value_or(1);
  return node.optional_input(2) ? node.scalar(2, "axis").integer : -2;
}

Values dft(NodeReader& node) {
  const Value x = node.input(0);
  const int64_t axis = ops::checked_axis(dft_axis(node), x.rank());
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  const Dim whole = inverse && onesided ? max(2 * (x.dim(axis) - 1), 0) : x.dim(axis);
  const Dim length = node.optional_input(1) ? size(node, 1, "dft_length") : whole;
  if (inverse) return {(onesided ? ops::inverse_real_dft : ops::inverse_dft)(x, axis, length)};
  return {(onesided ? ops::real_dft : ops::dft)(x, axis, length)};
}

Values stft(NodeReader& node) {
  Value signal = node.input(0);
  // PyTorch's exporter writes a real signal without its last axis, and ONNX Runtime takes that.
  if (signal.rank() == 2) signal = ops::unsqueeze(signal, {2});
  require(signal.rank() == 3, "the signal must be [batch, length, 1 or 2], but is {}",
          signal.type());
  const Value window = node.optional_input(2);
  Dim length = signal.dim(1);
  if (window) {
    require(window.rank() == 1, "the window must be a vector, but is {}", window.type());
    length = window.dim(0);
  }
  if (node.optional_input(3)) {
    const Dim given = size(node, 3, "frame_length");
    if (!window) length = given;
    node.graph().check_equal(given, length, "frame_length is {}, but the window has {} elements",
                             {given, length});
  }
  Value frames = ops::frames(signal, length, size(node, 1, "frame_step"));
  if (window) frames = frames * ops::unsqueeze(window, {1});
  const bool onesided = node.integer("onesided").value_or(1) != 0;
  return {(onesided ? ops::real_dft : ops::dft)(frames, 2, length)};
}

Values as_output_datatype(NodeReader& node, Value x) {
  return {ops::cast(x, to_dtype(node.integer("output_datatype").value_or(1)))};
}

Values window(NodeReader& node, std::span<const double> terms) {
  const Dim length = size(node, 0, "size");
  const Dim period = node.integer("periodic").value_or(1) != 0 ? length : length - 1;
  return as_output_datatype(node, ops::cosine_window(node.graph(), length, period, terms));
}

Values hann_window(NodeReader& node) { return window(node, std::array{0.5, -0.5}); }

Values blackman_window(NodeReader& node) { return window(node, std::array{0.42, -0.5, 0.08}); }

Values hamming_window(NodeReader& node) {
  if (node.opset() < 29) return window(node, std::array{25.0 / 46, -21.0 / 46});
  return window(node,
                std::array{node.real("alpha").value_or(0.54), -node.real("beta").value_or(0.46)});
}

Values mel_weight_matrix(NodeReader& node) {
  node.keep_halves();
  const Dim bands = size(node, 0, "num_mel_bins");
  const Dim length = size(node, 1, "dft_length");
  const Value rate = one_element(node, 2, "sample_rate");
  const Value lowest = one_element(node, 3, "lower_edge_hertz");
  const Value highest = one_element(node, 4, "upper_edge_hertz");
  return as_output_datatype(node, ops::mel_weights(bands, length, rate, lowest, highest));
}

constexpr std::string_view complex_axis = "The last axis, of size 1 or 2, must not be symbolic.";

}  // namespace

const OperatorTable signal_operators{
    {"BlackmanWindow", blackman_window},    {"DFT", {dft, complex_axis}},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", {stft, complex_axis}},
};

}  // namespace trivet::onnx
