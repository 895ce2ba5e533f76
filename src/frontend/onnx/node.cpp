#include "frontend/onnx/node.h"

#include <algorithm>

#include "frontend/onnx/scope.h"
#include "ir/primitives/builder.h"
#include "ir/reference/known.h"

namespace trivet::onnx {
namespace {

using Kind = AttributeProto::Kind;

std::string_view describe(Kind kind) {
  switch (kind) {
    case Kind::Float: return "a float";
    case Kind::Int: return "an integer";
    case Kind::String: return "a string";
    case Kind::Tensor: return "a tensor";
    case Kind::Graph: return "a graph";
    case Kind::Floats: return "a list of floats";
    case Kind::Ints: return "a list of integers";
    case Kind::Strings: return "a list of strings";
    default: bug("no operator reads this kind of attribute");
  }
}

template <class T>
std::optional<T> field(const AttributeProto* attribute, T AttributeProto::* member) {
  return attribute != nullptr ? std::optional(attribute->*member) : std::nullopt;
}

}  // namespace

NodeReader::NodeReader(const NodeProto& proto, Items inputs, Scope& scope)
    : proto_(proto),
      inputs_(std::move(inputs)),
      opset_(scope.opset()),
      graph_(scope.graph()),
      scope_(scope),
      inputs_read_(inputs_.size()),
      attributes_read_(proto.attributes.size()) {}

Value NodeReader::rounded(Value result) const {
  if (keeps_halves_ || !result || result.dtype() != DType::F32) return result;
  for (const Item& input : inputs_) {
    if (input.kind != Item::Kind::Tensor) continue;
    const DType dtype = input.tensor().dtype();
    if (is_float(dtype)) return is_half(dtype) ? ops::cast(result, dtype) : result;
  }
  return result;
}

Value NodeReader::input(size_t index) {
  const Value value = optional_input(index);
  require(static_cast<bool>(value), "input {} is missing", index);
  return value;
}

Value NodeReader::optional_input(size_t index) {
  const Item given = item(index);
  if (given.kind == Item::Kind::Nothing) return {};
  return keeps_halves_ ? given.tensor() : ops::upcast(given.tensor());
}

Values NodeReader::inputs() {
  Values all{input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

Item NodeReader::item(size_t index) {
  if (index >= inputs_.size()) return {};
  inputs_read_[index] = true;
  return inputs_[index];
}

Items NodeReader::items(size_t first) {
  Items all;
  for (size_t i = first; i < inputs_.size(); ++i) all.push_back(item(i));
  return all;
}

Dims NodeReader::sizes(size_t index, std::string_view what, ops::Sign sign) {
  return required(optional_dims(index, what, sign), what);
}

std::optional<Dims> NodeReader::optional_dims(size_t index, std::string_view what, ops::Sign sign) {
  const Value value = optional_input(index);
  if (!value) return std::nullopt;
  require(is_integer(value.dtype()), "{} must hold integers, but is {}", quote(what), value.type());
  if (!constants(value.shape())) {
    throw Unknown(fmt::format("the length of {} must be known when compiling", quote(what)),
                  value.shape());
  }
  return ops::read_dims(value, sign);
}

Tensor NodeReader::known(size_t index, std::string_view what) {
  const std::optional<Tensor> value = ops::known_value(input(index));
  if (value) return *value;
  throw Unknown(fmt::format("{} must be known when compiling", quote(what)), {}, input(index));
}

Scalar NodeReader::scalar(size_t index, std::string_view what) {
  const Value value = input(index);
  require(product(value.shape()) == 1, "{} must be a scalar, but is {}", quote(what), value.type());
  return read_element(known(index, what), 0);
}

std::optional<Dims> NodeReader::list(size_t index, std::string_view what, int64_t since) {
  if (opset_ >= since) return optional_dims(index, what);
  const std::optional<Integers> values = integers(what);
  return values ? std::optional(to_dims(*values)) : std::nullopt;
}

void NodeReader::restate(size_t index, Value input) {
  inputs_.resize(std::max(inputs_.size(), index + 1));
  inputs_read_.resize(inputs_.size());
  inputs_[index] = input;
}

const AttributeProto* NodeReader::take(std::string_view name) {
  const auto restated = std::ranges::find(restated_, name, &AttributeProto::name);
  if (restated != restated_.end()) return &*restated;
  for (size_t i = 0; i < proto_.attributes.size(); ++i) {
    if (proto_.attributes[i].name != name) continue;
    attributes_read_[i] = true;
    return &proto_.attributes[i];
  }
  return nullptr;
}

const AttributeProto* NodeReader::take(std::string_view name, Kind kind) {
  const AttributeProto* attribute = take(name);
  require(attribute == nullptr || attribute->kind == kind, "attribute {} must be {}", quote(name),
          describe(kind));
  return attribute;
}

std::optional<int64_t> NodeReader::integer(std::string_view name) {
  return field(take(name, Kind::Int), &AttributeProto::integer);
}

std::optional<double> NodeReader::real(std::string_view name) {
  return field(take(name, Kind::Float), &AttributeProto::real);
}

std::optional<std::string_view> NodeReader::text(std::string_view name) {
  return field(take(name, Kind::String), &AttributeProto::text);
}

std::optional<Integers> NodeReader::integers(std::string_view name) {
  return field(take(name, Kind::Ints), &AttributeProto::integers);
}

std::optional<std::vector<float>> NodeReader::reals(std::string_view name) {
  return field(take(name, Kind::Floats), &AttributeProto::reals);
}

std::optional<std::vector<std::string_view>> NodeReader::texts(std::string_view name) {
  return field(take(name, Kind::Strings), &AttributeProto::texts);
}

std::optional<Constant> NodeReader::tensor(std::string_view name) {
  const AttributeProto* attribute = take(name, Kind::Tensor);
  if (attribute == nullptr) return std::nullopt;
  require(attribute->tensor != nullptr, "attribute {} has no value", quote(name));
  return scope_.tensors().read(*attribute->tensor);
}

const GraphProto& NodeReader::subgraph(std::string_view name) {
  const AttributeProto* attribute = take(name, Kind::Graph);
  require(attribute != nullptr && attribute->graph != nullptr, "{} is missing", quote(name));
  return *attribute->graph;
}

void NodeReader::finish() const {
  for (size_t i = 0; i < proto_.attributes.size(); ++i) {
    if (attributes_read_[i]) continue;
    fail("attribute {} is not supported at opset {}", quote(proto_.attributes[i].name), opset_);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_read_[i] || inputs_[i].kind == Item::Kind::Nothing) continue;
    fail("input {} ({}) is not supported at opset {}", i, quote(proto_.inputs[i]), opset_);
  }
}

Integers numbers(const Dims& list, std::string_view what) {
  std::optional<Integers> values = constants(list);
  if (values) return *std::move(values);
  throw Unknown(fmt::format("{} must be known when compiling", quote(what)), list);
}

}  // namespace trivet::onnx
