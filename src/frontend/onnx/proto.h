// The parts of onnx.proto that the importer reads. Every string_view points into the model's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "trivet/model.hpp"

namespace trivet::onnx {

struct TensorProto {
  std::string_view name;
  int64_t element_type = 0;
  std::vector<int64_t> shape;

  // The elements are in one of these.
  std::optional<std::string_view> raw;
  std::vector<std::string_view> reals;  ///< Runs of `float_data` or `double_data`.
  std::vector<int64_t> integers;
  bool is_external = false;

  // Where external elements are. The numbers are in decimal, and may be absent.
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct GraphProto;

struct AttributeProto {
  /// With onnx.proto's numbers.
  enum class Kind : int64_t { Undefined, Float, Int, String, Tensor, Graph, Floats, Ints, Strings };

  std::string_view name;
  std::string_view reference;  ///< In a function: the attribute of the call that gives the value.
  Kind kind = Kind::Undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> texts;
};

struct NodeProto {
  std::string_view name;
  std::string_view domain;  ///< Empty for the standard one.
  std::string_view op;
  std::string_view overload;
  std::vector<std::string_view> inputs;  ///< An empty name stands for one that is left out.
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = true;
  int64_t element_type = 0;  ///< 0 if it is not given.
  std::optional<std::vector<Size>> shape;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
};

struct FunctionProto {
  std::optional<int64_t> opset;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> attributes;  ///< Those without a default.
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
};

/// The domain, the name and the overload.
using FunctionName = std::tuple<std::string_view, std::string_view, std::string_view>;

/// What has no bearing on the results.
struct Metadata {
  std::string_view producer;
  std::string_view domain;
  std::string_view description;
  int64_t version = 0;
  std::vector<std::pair<std::string_view, std::string_view>> properties;
};

struct ModelProto {
  Metadata about;
  std::optional<int64_t> opset;  ///< Of the standard domain.
  GraphProto graph;
  std::map<FunctionName, FunctionProto> functions;
};

/// `what` names the content in a ModelError.
ModelProto parse_model(std::span<const std::byte> content, std::string_view what);

}  // namespace trivet::onnx
