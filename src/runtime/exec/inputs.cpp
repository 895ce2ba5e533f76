#include "runtime/exec/inputs.h"

#include <algorithm>
#include <utility>

#include "runtime/exec/signature.h"
#include "runtime/exec/text_inputs.h"
#include "support/coerce.h"
#include "support/dtype.h"

namespace trivet::runtime {
namespace {

std::vector<std::string> input_names(const Program& program) {
  std::vector<std::string> names;
  for (const Port& port : given_inputs(program)) names.push_back(port.name);
  return names;
}

/// A tensor, and the input that it was given for.
class Argument {
 public:
  Argument(const Program& program, const Port& port, const Tensor& tensor)
      : program_(program), port_(port), tensor_(tensor) {}

  void check_device(Device device) const {
    if (tensor_.device().is_host() || tensor_.device() == device) return;
    fail<InputError>("input {} lies on {}, but the model runs on {}", quote(port_.name),
                     device_name(tensor_.device()), device_name(device));
  }

  void bind_shape(std::span<int64_t> symbols) const {
    const std::vector<int64_t>& shape = tensor_.shape();
    if (shape.size() != port_.shape.size()) {
      refuse("the rank must be {}, not {}", port_.shape.size(), shape.size());
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const DimRegister size = port_.shape[axis];
      if (size < symbols.size()) {
        bind_symbol(size, shape[axis], symbols[size]);
      } else if (const int64_t fixed = program_.sizes[size].value; shape[axis] != fixed) {
        refuse("axis {} must be {}, not {}", axis, fixed, shape[axis]);
      }
    }
  }

  /// A copy on the host, with the port's element type.
  Tensor convert() const {
    try {
      return coerce_input(port_.name, to_device(tensor_, {}), port_.dtype);
    } catch (const InputError& error) {
      refuse("{}", error.what());
    }
  }

 private:
  void bind_symbol(DimRegister symbol, int64_t length, int64_t& value) const {
    const std::string& name = program_.sizes[symbol].name;
    if (length > max_symbol_value) refuse("{} may be {} at most", quote(name), max_symbol_value);
    if (value != unset_symbol && value != length) {
      const auto first = std::ranges::find_if(program_.inputs, [&](const Port& port) {
        return std::ranges::count(port.shape, symbol) > 0;
      });
      refuse("{} is {} here, but {} in input {}", quote(name), length, value, quote(first->name));
    }
    value = length;
  }

  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) const {
    fail<InputError>("input {}: expected {}, got {}: {}", quote(port_.name),
                     type_text(port_info(program_, port_)), type_text(tensor_),
                     fmt::format(reason, std::forward<Args>(args)...));
  }

  const Program& program_;
  const Port& port_;
  const Tensor& tensor_;
};

}  // namespace

void check_input_count(const Program& program, size_t count) {
  const size_t taken = given_inputs(program).size();
  if (count == taken) return;
  fail<InputError>("the model takes {} input{} ({}), but got {}", taken, taken == 1 ? "" : "s",
                   list_names(input_names(program)), count);
}

std::vector<Tensor> bind_inputs(Run& run, const std::vector<Tensor>& inputs) {
  const Program& program = run.executable.program();
  const std::span<int64_t> symbols = run.workspace.symbols;
  const std::span<void*> buffers = run.workspace.buffers;
  std::ranges::fill(symbols, unset_symbol);
  std::vector<Tensor> copies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = program.inputs[i];
    const Argument argument(program, port, inputs[i]);
    argument.check_device(run.executable.device());
    argument.bind_shape(symbols);
    const bool same_type = inputs[i].dtype() == port.dtype;
    buffers[port.buffer] = (same_type ? inputs[i] : copies.emplace_back(argument.convert())).data();
  }
  if (run.state != nullptr) run.state->bind(run);
  return copies;
}

std::vector<Tensor> order_inputs(const Program& program, const NamedTensors& inputs) {
  const std::span<const Port> ports = given_inputs(program);
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(ports, name, &Port::name) != ports.end()) continue;
    require<InputError>(std::ranges::count(program.frozen_inputs, name) == 0,
                        "input {} is a weight, and was compiled in as a constant: to feed it, "
                        "compile with it in keep_inputs (--keep-input)",
                        quote(name));
    if (is_superfluous(program, name, tensor)) continue;
    fail<InputError>("the model has no input {}; its inputs are: {}", quote(name),
                     list_names(input_names(program)));
  }
  std::vector<Tensor> ordered;
  ordered.reserve(ports.size());
  for (const Port& port : ports) {
    const auto found = inputs.find(port.name);
    const std::optional<Tensor> tensor =
        found != inputs.end() ? found->second : default_input(program, port.name, inputs);
    if (!tensor) {
      fail<InputError>("input {} is missing: expected {}", quote(port.name),
                       type_text(port_info(program, port)));
    }
    ordered.push_back(*tensor);
  }
  return ordered;
}

std::vector<int64_t> symbol_values(const Program& program, const SizeValues& dims) {
  // The inputs' symbols come first. The others are as in a stream's first run.
  std::vector<std::string> names;
  for (const Port& port : program.inputs) {
    for (const DimRegister size : port.shape) {
      while (size < program.symbol_count && names.size() <= size)
        names.push_back(program.sizes[names.size()].name);
    }
  }
  for (const auto& [name, value] : dims) {
    require<InputError>(std::ranges::count(names, name) > 0,
                        "dims (--dim) names {}, but the model's symbolic sizes are: {}",
                        quote(name), list_names(names));
    require<InputError>(value >= 0 && value <= max_symbol_value,
                        "dims (--dim) gives {} the value {}, but a size is from 0 to {}",
                        quote(name), value, max_symbol_value);
  }
  std::vector<int64_t> values;
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    if (dims.contains(name)) {
      values.push_back(dims.at(name));
    } else {
      missing.push_back(name);
    }
  }
  if (!missing.empty()) {
    fail<InputError>("no value for the symbolic size{} {}: use dims, or --dim {}=N",
                     missing.size() == 1 ? "" : "s", list_names(missing),
                     printable(missing.front()));
  }
  values.resize(program.symbol_count);
  for (const StateSlot& state : program.states) {
    for (size_t axis = 0; axis < state.now.shape.size(); ++axis) {
      if (const DimRegister size = state.now.shape[axis]; size < values.size())
        values[size] = size_at_start(program, values, state.first_shape[axis]);
    }
  }
  return values;
}

}  // namespace trivet::runtime
