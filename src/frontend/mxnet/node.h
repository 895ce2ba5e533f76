// What a converter sees of its node. Whatever it does not take is refused afterwards.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string_view>

#include "frontend/mxnet/symbol.h"
#include "ir/primitives/builder.h"

namespace trivet::mxnet {

using OptionalIntegers = std::vector<std::optional<int64_t>>;

/// The numbers of a tuple such as "(1, None)", "[3L,3L]" or "-1". Nested tuples are flattened.
std::optional<OptionalIntegers> parse_tuple(std::string_view text);

/// An attribute that is "None" counts as absent. Without a fallback, an absent one is an error.
class NodeReader {
 public:
  NodeReader(Graph& graph, const SymbolNode& node, Values inputs);

  Graph& graph() const { return graph_; }

  /// For arithmetic: a 16-bit float comes as float32, and `rounded` narrows the results again.
  Value input(size_t index);
  Values inputs();
  /// With its own element type.
  Value stored(size_t index);
  Values all_stored();
  Value rounded(Value result) const;

  std::optional<int64_t> optional_integer(const std::string& name);
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  /// One from 1 to `most`.
  int64_t count(const std::string& name, std::optional<int64_t> fallback = {},
                int64_t most = max_dim);
  std::optional<double> optional_real(const std::string& name);
  double real(const std::string& name, std::optional<double> fallback = {});
  bool flag(const std::string& name, bool fallback = false);
  std::string_view text(const std::string& name, std::optional<std::string_view> fallback = {});
  /// One of `choices`, by default the first.
  std::string_view choice(const std::string& name, std::initializer_list<std::string_view> choices);
  std::optional<DType> dtype(const std::string& name);
  /// These two give an empty list for an absent attribute.
  Integers integers(const std::string& name);
  OptionalIntegers optional_integers(const std::string& name);
  bool has(const std::string& name) { return take(name).has_value(); }
  /// For the few attributes whose default is something else.
  bool is_none(const std::string& name) { return !has(name) && node_.attributes.contains(name); }

  /// For attributes that have no bearing on inference.
  void ignore(std::initializer_list<const char*> names);

  /// Throws if an input or an attribute was not taken.
  void finish() const;

 private:
  std::optional<std::string_view> take(const std::string& name);

  Graph& graph_;
  const SymbolNode& node_;
  Values inputs_;
  size_t inputs_taken_ = 0;
  std::set<std::string> attributes_taken_;
  std::optional<DType> first_float_;  ///< The type of the first float that `input` gave.
};

}  // namespace trivet::mxnet
