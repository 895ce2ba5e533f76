#include "models/vision/layers.h"

#include "ops/nn/activations.h"
#include "ops/nn/layers.h"
#include "ops/nn/patches.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

std::vector<int64_t> permuted(const std::vector<int64_t>& shape, const ops::Axes& order) {
  std::vector<int64_t> result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

DeclaredInput data(std::vector<int64_t> shape, bool channels_last) {
  if (channels_last && shape.size() == 4) shape = permuted(shape, {0, 2, 3, 1});
  return {"data", DType::F32, std::vector<Size>(shape.begin(), shape.end())};
}

int64_t count(const Dims& sizes) { return product(sizes).value(); }

/// A pool may leave an empty image, which would have no features and no average.
void check_pixels(Value x) {
  for (const Dim& size : part(x.shape(), 2))
    x.graph().check({size - 1, "the input is too small: its pools leave an axis of {}", {size}});
}

}  // namespace

Window inside(int64_t size, int64_t stride) {
  return {Dims(2, size), Dims(2, stride), Dims(2, 1), Dims(2, 0), Dims(2, 0)};
}

Window padded(int64_t size, int64_t stride) {
  Window window = padded({size, size});
  window.strides = Dims(2, stride);
  return window;
}

Window padded(std::array<int64_t, 2> size) {
  const Dims padding{(size[0] - 1) / 2, (size[1] - 1) / 2};
  return {{size[0], size[1]}, Dims(2, 1), Dims(2, 1), padding, padding};
}

Layers::Layers(const CompileOptions& options, std::vector<int64_t> shape, Layout layout)
    : choices_(options.model_options),
      channels_last_(layout == Layout::Chosen &&
                     choices_.pick("layout", {"NCHW", "NHWC"}) == "NHWC"),
      usual_shape_(std::move(shape)),
      net_(options, {data(usual_shape_, channels_last_)}) {}

Value Layers::input_known_before(size_t end) {
  const Value x = from_shown(net_.input("data"));
  Dims shape = x.shape();
  for (size_t axis = 1; axis < end; ++axis) {
    if (!shape[axis].is_constant()) shape[axis] = usual_shape_[axis];
    require(shape[axis] != 0, "the input has no features");
  }
  return ops::conform(x, shape, "the input");
}

Value Layers::bias(const std::string& name, int64_t width) {
  return net_.weight(name + "_bias", {width}, shifts);
}

Value Layers::conv(const std::string& name, Value x, const Convolution& conv) {
  net_.layer(name, "Conv");
  const Interval range = weight_range(channels(x) * count(conv.window.size), conv.gain);
  const Value weights = kernel(name, {conv.width, channels(x)}, conv.window, range);
  const Value shift = conv.bias == Bias::Yes ? bias(name, conv.width) : Value();
  return ops::convolution(x, weights, shift, conv.window, 1);
}

Value Layers::depthwise(const std::string& name, Value x, const Window& window) {
  net_.layer(name, "Conv");
  const Interval range = weight_range(count(window.size), 2);
  const Value weights = kernel(name, {channels(x), 1}, window, range, {2, 3, 0, 1});
  return ops::convolution(x, weights, {}, window, channels(x));
}

Value Layers::transposed_conv(const std::string& name, Value x, int64_t width,
                              const Window& window) {
  net_.layer(name, "ConvTranspose");
  const int64_t fan_in = channels(x) * count(window.size) / count(window.strides);
  const Value weights = kernel(name, {channels(x), width}, window, weight_range(fan_in, 2));
  return ops::transposed_convolution(x, weights, {}, window, 1);
}

Value Layers::product(const std::string& name, Value x, int64_t width, double gain) {
  net_.layer(name, "Dense");
  const Interval range = weight_range(channels(x), gain);
  return ops::dense(x, net_.weight(name + "_weight", {width, channels(x)}, range), {});
}

Value Layers::dense(const std::string& name, Value x, int64_t width, double gain) {
  x = product(name, x, width, gain);
  return x + bias(name, width);
}

Value Layers::norm(const std::string& name, Value x, const BatchNorm& norm) {
  net_.layer(name, "BatchNorm");
  ops::BatchNormWeights weights{net_.weight(name + "_gamma", {channels(x)}, scales),
                                net_.weight(name + "_beta", {channels(x)}, shifts),
                                net_.weight(name + "_moving_mean", {channels(x)}, shifts),
                                net_.weight(name + "_moving_var", {channels(x)}, scales)};
  if (!norm.scale) weights.gamma = {};
  return ops::batch_norm(x, weights, norm.epsilon);
}

Value Layers::relu(const std::string& name, Value x) {
  net_.layer(name + "_relu", "Relu");
  return ops::relu(x);
}

Value Layers::norm_relu(const std::string& name, Value x, const BatchNorm& norm) {
  return relu(name, this->norm(name, x, norm));
}

Value Layers::max_pool(const std::string& name, Value x, const Window& window) {
  net_.layer(name, "MaxPool");
  return ops::max_pool(x, window, ops::Rounding::Down);
}

Value Layers::average_pool(const std::string& name, Value x, const Window& window) {
  net_.layer(name, "AveragePool");
  return ops::average_pool(x, window, ops::Rounding::Down, true);
}

Value Layers::global_average(const std::string& name, Value x) {
  net_.layer(name, "GlobalAveragePool");
  check_pixels(x);
  return ops::flatten(ops::global_average_pool(x), 1);
}

Value Layers::concat(const std::string& name, const Values& parts) {
  net_.layer(name, "Concat");
  return ops::concat(parts, 1);
}

Value Layers::flatten(Value x) {
  net_.layer("flatten", "Flatten");
  check_pixels(x);
  return ops::flatten(as_shown(x), 1);
}

Value Layers::unflatten(Value x, int64_t size) {
  net_.layer("reshape", "Reshape");
  const int64_t depth = channels(x) / (size * size);
  const Dims image = channels_last_ ? Dims{size, size, depth} : Dims{depth, size, size};
  return from_shown(ops::reshape(x, join({x.dim(0)}, image)));
}

Value Layers::softmax(Value x) {
  net_.layer("softmax", "Softmax");
  return ops::softmax(x, {-1});
}

Graph Layers::finish(Value output) && {
  choices_.finish();
  return std::move(net_).finish({{"output", as_shown(output)}});
}

Value Layers::kernel(const std::string& name, std::array<int64_t, 2> channels, const Window& window,
                     Interval range, const ops::Axes& stored) {
  const std::vector shape{channels[0], channels[1], window.size[0].value(), window.size[1].value()};
  if (!channels_last_) return net_.weight(name + "_weight", shape, range);
  const Value weights = net_.weight(name + "_weight", permuted(shape, stored), range);
  return ops::transpose(weights, inverse_order(stored));
}

Value Layers::as_shown(Value x) const {
  return channels_last_ && x.rank() == 4 ? ops::channels_last(x) : x;
}

Value Layers::from_shown(Value x) const {
  return channels_last_ && x.rank() == 4 ? ops::channels_first(x) : x;
}

}  // namespace trivet::models
