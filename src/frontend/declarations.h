// Where a front end declares a model's inputs and weights, so that the user's options reach them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// An input as the source has it. Sources differ in how much they say.
struct DeclaredInput {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Size>> shape;  ///< An empty name is a dim that has none.
};

/// Applies `shapes`, `dims`, `dtypes`, `params` and `keep_inputs`. An option that names nothing in
/// the model, or contradicts it, is an InputError.
class Declarations {
 public:
  /// Adds the inputs to `graph`. They come together because an option for one can fix a named dim
  /// in the others.
  Declarations(Graph& graph, const CompileOptions& options, std::vector<DeclaredInput> inputs);

  /// A constant, if `params` binds the input.
  Value input(const std::string& name) const { return inputs_.at(name); }

  /// `value`, what `params` replaces it with, or an input if `keep_inputs` names it.
  Value weight(const std::string& name, const Constant& value);

  /// Call this after the last weight.
  void finish() const;

 private:
  Graph& graph_;
  const CompileOptions& options_;
  std::map<std::string, Value> inputs_;
  std::vector<std::string> input_names_;
  std::vector<std::string> weight_names_;
};

}  // namespace trivet
