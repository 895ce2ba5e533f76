#include "frontend/declarations.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/expr/shape.h"
#include "support/coerce.h"

namespace trivet {
namespace {

using Names = std::vector<std::string>;
using Shape = std::vector<Size>;

bool contains(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

template <class T>
const T* find(const std::map<std::string, T>& option, const std::string& name) {
  const auto found = option.find(name);
  return found == option.end() ? nullptr : &found->second;
}

/// Each name that `option` gives must be one of the model's `kind`, which are `existing`.
void check_names(std::string_view option, const auto& given, std::string_view kind,
                 const Names& existing) {
  const std::set<std::string_view> known(existing.begin(), existing.end());
  for (const std::string& name : given) {
    if (known.contains(name)) continue;
    fail<InputError>("{} names {}, which is not among the model's {}: {}", option, quote(name),
                     kind, existing.empty() ? "it has none" : list_names(existing));
  }
}

Tensor convert_param(const std::string& name, const Tensor& given, DType dtype) {
  try {
    return coerce(given, dtype);
  } catch (const InputError& error) {
    fail<InputError>("params gives {} the type {}, but the model has {}: {}", quote(name),
                     dtype_name(given.dtype()), dtype_name(dtype), error.what());
  }
}

Constant checked_param(const std::string& name, const Tensor& given, const TensorType& type) {
  const Dims shape = to_dims(given.shape());
  require<InputError>(shape == type.shape, "params gives {} the shape {}, but the model has {}",
                      quote(name), shape, type.shape);
  return Constant(convert_param(name, given, type.dtype));
}

/// The named dims in the inputs' shapes, and in the shapes that the options give them.
Names dim_names(const std::vector<DeclaredInput>& inputs, const CompileOptions& options) {
  std::set<std::string> names;
  const auto collect = [&](const Shape& shape) {
    for (const Size& size : shape) {
      if (const auto* name = std::get_if<std::string>(&size)) names.insert(*name);
    }
  };
  for (const DeclaredInput& input : inputs) collect(input.shape.value_or(Shape{}));
  for (const auto& [name, shape] : options.shapes) collect(shape);
  names.erase("");
  return {names.begin(), names.end()};
}

/// Calls the unnamed second dim of "mask" `mask_dim1`.
void name_sizes(std::vector<DeclaredInput>& inputs, const Names& in_use) {
  std::set<std::string> taken(in_use.begin(), in_use.end());
  for (DeclaredInput& input : inputs) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis] != Size("")) continue;
      std::string name = fmt::format("{}_dim{}", input.name, axis);
      while (!taken.insert(name).second) name += '_';
      (*input.shape)[axis] = name;
    }
  }
}

/// Works out the inputs' shapes from the source and the options.
class ShapeResolver {
 public:
  ShapeResolver(const std::vector<DeclaredInput>& inputs, const CompileOptions& options)
      : options_(options) {
    for (const DeclaredInput& input : inputs) {
      if (const Shape* given = find(options.shapes, input.name)) {
        learn(input, "shapes", given_shape(*given));
      } else if (const Tensor* bound = find(options.params, input.name)) {
        learn(input, "params", to_dims(bound->shape()));
      }
    }
  }

  Dims shape(const DeclaredInput& input) const {
    if (const Shape* given = find(options_.shapes, input.name)) return given_shape(*given);
    const Tensor* bound = find(options_.params, input.name);
    require<InputError>(input.shape || bound != nullptr,
                        "the model does not give the rank of input {}: give its shape with shapes= "
                        "or --shape",
                        quote(input.name));
    if (!input.shape) return to_dims(bound->shape());
    Dims dims;
    for (const Size& size : *input.shape) {
      const auto* name = std::get_if<std::string>(&size);
      const Dim* learnt = name != nullptr ? find(learnt_, *name) : nullptr;
      dims.push_back(learnt != nullptr ? *learnt : to_dim(size));
    }
    return dims;
  }

 private:
  Dim to_dim(const Size& size) const {
    const auto* name = std::get_if<std::string>(&size);
    const int64_t* value = name != nullptr ? find(options_.dims, *name) : &std::get<int64_t>(size);
    if (value == nullptr) return Dim::symbol(*name);
    require<InputError>(*value >= 0 && *value <= max_dim,
                        "a size cannot be {}: give a number from 0 to {}, or a name", *value,
                        max_dim);
    return *value;
  }

  Dims given_shape(const Shape& given) const {
    Dims dims;
    for (const Size& size : given) {
      require<InputError>(size != Size(""), "shapes has a size whose name is empty");
      dims.push_back(to_dim(size));
    }
    return dims;
  }

  /// What an option says of a named dim in one input holds in the others too.
  void learn(const DeclaredInput& input, std::string_view option, const Dims& given) {
    if (!input.shape) return;
    require<InputError>(given.size() == input.shape->size(),
                        "{} gives {} the shape {}, but in the model it has rank {}", option,
                        quote(input.name), given, input.shape->size());
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name == nullptr) continue;
      if (const int64_t* fixed = find(options_.dims, *name)) {
        require<InputError>(given[axis] == *fixed, "dims gives {} the value {}, but {} gives it {}",
                            quote(*name), *fixed, option, given[axis]);
      }
      learnt_.emplace(*name, given[axis]);
    }
  }

  const CompileOptions& options_;
  std::map<std::string, Dim> learnt_;
};

DType input_dtype(const DeclaredInput& input, const CompileOptions& options) {
  const DType* given = find(options.dtypes, input.name);
  if (given == nullptr) return input.dtype.value_or(DType::F32);
  const DType stored = input.dtype.value_or(*given);
  require<InputError>(*given == stored, "dtypes gives {} the type {}, but the model has {}",
                      quote(input.name), dtype_name(*given), dtype_name(stored));
  return stored;
}

}  // namespace

Declarations::Declarations(Graph& graph, const CompileOptions& options,
                           std::vector<DeclaredInput> inputs)
    : graph_(graph), options_(options) {
  for (const DeclaredInput& input : inputs) input_names_.push_back(input.name);
  name_sizes(inputs, dim_names(inputs, {}));
  check_names("shapes", std::views::keys(options.shapes), "inputs", input_names_);
  check_names("dtypes", std::views::keys(options.dtypes), "inputs", input_names_);
  check_names("dims", std::views::keys(options.dims), "named sizes", dim_names(inputs, options));
  const ShapeResolver resolver(inputs, options);
  for (const DeclaredInput& input : inputs) {
    const TensorType type{input_dtype(input, options), resolver.shape(input)};
    const Tensor* bound = find(options.params, input.name);
    inputs_[input.name] = bound != nullptr ? graph.constant(checked_param(input.name, *bound, type))
                                           : graph.input(input.name, type);
  }
}

Value Declarations::weight(const std::string& name, const Constant& value) {
  weight_names_.push_back(name);
  const TensorType type{value.dtype(), to_dims(value.shape())};
  const Tensor* given = find(options_.params, name);
  if (contains(options_.keep_inputs, name)) {
    require<InputError>(given == nullptr, "{} is in both params and keep_inputs", quote(name));
    return graph_.input(name, type);
  }
  graph_.origin.frozen_inputs.push_back(name);
  return graph_.weight(name, given != nullptr ? checked_param(name, *given, type) : value);
}

void Declarations::finish() const {
  Names all = input_names_;
  all.insert(all.end(), weight_names_.begin(), weight_names_.end());
  check_names("params", std::views::keys(options_.params), "inputs and weights", all);
  check_names("keep_inputs", options_.keep_inputs, "weights", weight_names_);
}

}  // namespace trivet
