#include "graphs.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <algorithm>

#include "format/random_key.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/text.h"
#include "support/error.h"
#include "values.h"

namespace trivet::python {
namespace {

Constant to_constant(const std::string& name, nb::handle array) {
  return Constant(to_device(Arrays().to_tensor(name, array), {}));
}

nb::dict by_name(const std::vector<NamedValue>& values) {
  nb::dict named;
  for (const auto& [name, value] : values) {
    if (name != random_key_name) named[to_str(name)] = to_python(value);
  }
  return named;
}

void set_outputs(Graph& graph, const std::vector<std::pair<std::string, Value>>& outputs) {
  graph.remove_outputs();
  for (const auto& [name, value] : outputs) {
    require<InputError>(value && &value.graph() == &graph,
                        "the output {} is not a value of this graph", quote(name));
    graph.output(name, value);
  }
}

/// Makes a method of `operation`. One that gives NotImplemented lets a `Value` have its turn.
template <class Operation>
void bind_arithmetic(nb::class_<HeldSize>& size, const std::string& name, Operation operation) {
  size.def(("__" + name + "__").c_str(),
           [=](const HeldSize& a, const Dim& b) { return operation(a.dim, b); }, nb::is_operator());
  size.def(("__r" + name + "__").c_str(),
           [=](const HeldSize& b, const Dim& a) { return operation(a, b.dim); }, nb::is_operator());
}

Dim divisor(const Dim& d) {
  require<InputError>(d != 0 && !proves_le(d, -1), "a size cannot be divided by {}", d);
  return d;
}

void bind_sizes(nb::module_& module) {
  nb::class_<HeldSize> size(module, "Size", "A size that is known only when the model runs.");
  size.def("__init__",
           [](HeldSize* self, const std::string& name) {
             require<InputError>(!name.empty(), "a size's name cannot be empty");
             new (self) HeldSize{Dim::symbol(name)};
           })
      .def("__repr__", [](const HeldSize& a) { return to_str(to_text(a.dim)); })
      .def("__hash__", [](const HeldSize& a) { return nb::hash(to_str(to_text(a.dim))); })
      .def(
          "__eq__", [](const HeldSize& a, const Dim& b) { return a.dim == b; }, nb::is_operator())
      .def("__neg__", [](const HeldSize& a) { return -a.dim; });
  bind_arithmetic(size, "add", std::plus());
  bind_arithmetic(size, "sub", std::minus());
  bind_arithmetic(size, "mul", std::multiplies());
  bind_arithmetic(size, "floordiv", [](const Dim& a, const Dim& b) { return a / divisor(b); });
  bind_arithmetic(size, "mod", [](const Dim& a, const Dim& b) { return a % divisor(b); });
}

void bind_values(nb::module_& module) {
  nb::class_<HeldValue>(module, "HeldValue")
      .def_prop_ro("graph",
                   [](const HeldValue& x) { return nb::typed<nb::object, Graph>(x.graph); })
      .def_prop_ro("dtype", [](const HeldValue& x) { return dtype_name(x.value.dtype()); })
      .def_prop_ro("shape", [](const HeldValue& x) { return x.value.shape(); })
      .def(
          "elements",
          [](const HeldValue& x) {
            invariant(x.value->is(prim::constant), "only a constant has elements");
            return Arrays().to_array(x.value->constant.load(), Access::ReadOnly);
          },
          nb::sig("def elements(self) -> numpy.typing.NDArray[typing.Any]"));
}

}  // namespace

nb::object to_python(Value value) {
  if (!value) return nb::none();
  return nb::module_::import_("trivet._value")
      .attr("Value")(HeldValue{value, nb::find(&value.graph())});
}

void bind_graphs(nb::module_& module) {
  bind_sizes(module);
  bind_values(module);
  nb::class_<Graph>(module, "Graph", nb::dynamic_attr())
      .def(nb::init<>())
      .def("input",
           [](Graph& graph, const std::string& name, const std::string& dtype, const Dims& shape) {
             return graph.input(name, {parse_dtype(dtype), shape});
           })
      .def("weight", [](Graph& graph, const std::string& name,
                        nb::handle array) { return graph.weight(name, to_constant(name, array)); })
      .def("constant", [](Graph& graph,
                          nb::handle array) { return graph.constant(to_constant("value", array)); })
      .def("check", [](Graph& graph, const Dim& condition, const std::string& rule,
                       const Dims& values) { graph.check({condition, rule, values}); })
      .def("check_divisors", &Graph::check_divisors)
      .def("set_source",
           [](Graph& graph, const std::string& name, const std::string& op) {
             graph.set_source({name, op});
             if (!op.empty()) ++graph.origin.operators[op];
           })
      .def("set_outputs", &set_outputs)
      .def("is_fixed", &Graph::is_fixed)
      .def("inputs", [](const Graph& graph) { return by_name(graph.inputs()); })
      .def("weights", [](const Graph& graph) { return by_name(graph.weights()); })
      .def("outputs", [](const Graph& graph) { return by_name(graph.outputs()); })
      .def("text", [](const Graph& graph) { return to_str(to_text(remove_dead_nodes(graph))); });
}

}  // namespace trivet::python
