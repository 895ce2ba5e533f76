// What the vision networks are written with.
#pragma once

#include <array>
#include <string>

#include "ir/primitives/builder.h"
#include "models/layers/choices.h"
#include "models/layers/network.h"

namespace trivet::models {

/// A window with no padding.
Window inside(int64_t size, int64_t stride = 1);
/// A window whose padding keeps the size, but for its stride.
Window padded(int64_t size, int64_t stride = 1);
Window padded(std::array<int64_t, 2> size);

enum class Bias : uint8_t { No, Yes };

struct Convolution {
  int64_t width;
  Window window = inside(1);
  Bias bias = Bias::No;
  double gain = 2;  ///< For made-up weights: see `weight_range`.
};

struct BatchNorm {
  double epsilon = 1e-5;
  bool scale = true;  ///< Without it, gamma is a weight all the same, but is not applied.
};

/// A network of one input, `data`, and one `output`. Between its layers, images are channels-first.
/// The option `layout` decides what the user sees: the order of the axes of the input, the output
/// and the kernels, and that of the features in a flattened image.
class Layers {
 public:
  enum class Layout : uint8_t { Fixed, Chosen };

  /// `shape` is the input's usual one, channels-first.
  Layers(const CompileOptions& options, std::vector<int64_t> shape, Layout layout = Layout::Chosen);

  Choices& choices() { return choices_; }
  int64_t classes(int64_t usual = 1000) { return choices_.count("num_classes", usual); }

  // Weights are made to fit the input. A symbolic dim that they depend on must be the usual one.

  /// For a network whose weights depend on the channels alone.
  Value input() { return input_known_before(2); }
  /// For a network that flattens its image.
  Value whole_input() { return input_known_before(usual_shape_.size()); }

  void layer(const std::string& name, const std::string& op) { net_.layer(name, op); }
  Value bias(const std::string& name, int64_t width);

  // Each of these begins a layer.

  Value conv(const std::string& name, Value x, const Convolution& conv);
  Value depthwise(const std::string& name, Value x, const Window& window);
  Value transposed_conv(const std::string& name, Value x, int64_t width, const Window& window);
  /// A dense layer without a bias.
  Value product(const std::string& name, Value x, int64_t width, double gain);
  Value dense(const std::string& name, Value x, int64_t width, double gain = 2);
  Value norm(const std::string& name, Value x, const BatchNorm& norm);
  /// `name` is that of the layer before.
  Value relu(const std::string& name, Value x);
  Value norm_relu(const std::string& name, Value x, const BatchNorm& norm = {});
  Value max_pool(const std::string& name, Value x, const Window& window);
  /// The padding counts in the divisor.
  Value average_pool(const std::string& name, Value x, const Window& window);
  /// Gives [batch, channels].
  Value global_average(const std::string& name, Value x);
  Value concat(const std::string& name, const Values& parts);
  Value flatten(Value x);
  /// The reverse of `flatten`, to square images.
  Value unflatten(Value x, int64_t size);
  Value softmax(Value x);

  Graph finish(Value output) &&;

 private:
  Value input_known_before(size_t end);
  /// The weights [first, second, height, width], whose axes NHWC stores in the order `stored`.
  Value kernel(const std::string& name, std::array<int64_t, 2> channels, const Window& window,
               Interval range, const ops::Axes& stored = {2, 3, 1, 0});
  Value as_shown(Value x) const;
  Value from_shown(Value x) const;

  Choices choices_;
  bool channels_last_;
  std::vector<int64_t> usual_shape_;
  Network net_;
};

inline int64_t channels(Value x) { return x.dim(1).value(); }

}  // namespace trivet::models
