#include "ir/expr/shape.h"
#include "ir/graph/scanner.h"
#include "ir/graph/text.h"

namespace trivet {
namespace {

class Parser {
 public:
  Parser(Scanner& in, const PrimitiveTable& table, Graph graph)
      : in_(in), table_(table), graph_(std::move(graph)) {}

  /// What follows the word "graph".
  Graph parse() {
    in_.expect('{');
    while (!in_.accept('}')) statement();
    return std::move(graph_);
  }

 private:
  void statement() {
    graph_.set_source({});
    if (in_.accept_keyword("output")) {
      std::string name = in_.string();
      graph_.output(std::move(name), value_named(in_.word()));
    } else if (in_.accept_keyword("check")) {
      DimRule rule{in_.dim(), in_.string(), in_.dims()};
      source({});
      graph_.check(std::move(rule));
    } else {
      const std::string name = in_.word();
      in_.expect('=');
      require(values_.emplace(name, definition(name)).second, "{} is defined twice", name);
    }
  }

  Value definition(const std::string& name) {
    const std::string op = in_.word();
    if (op == "constant") return constant();
    if (op != "input") return call(op, name);
    std::string shown = in_.peek() == '"' ? in_.string() : name;
    return graph_.input(std::move(shown), in_.type());
  }

  Value constant() {
    const TensorType type = in_.type();
    require(in_.peek() != '.', "this constant's elements were left out when it was printed");
    in_.expect('{');
    std::vector<Scalar> values;
    while (!in_.accept('}')) {
      if (!values.empty()) in_.expect(',');
      values.push_back(in_.scalar(type.dtype));
    }
    const auto shape = constants(type.shape);
    if (!shape || product(type.shape) != std::ssize(values)) {
      fail("{} elements do not make a {}", values.size(), type);
    }
    const Tensor tensor(type.dtype, *shape);
    for (int64_t i = 0; i < tensor.size(); ++i) write_element(tensor, i, values[i]);
    return graph_.constant(Constant(tensor));
  }

  Value call(const std::string& op, const std::string& name) {
    const Primitive* primitive = table_(op);
    if (primitive == nullptr) fail("there is no primitive {}", op);
    Values operands;
    std::vector<WrittenAttribute> attributes;
    in_.expect('(');
    while (!in_.accept(')')) {
      if (!operands.empty() || !attributes.empty()) in_.expect(',');
      const std::string word = in_.word();
      if (in_.accept('=')) {
        attributes.push_back({word, in_.dims()});
      } else {
        operands.push_back(value_named(word));
      }
    }
    const std::optional<TensorType> stated =
        in_.accept(':') ? std::optional(in_.type()) : std::nullopt;
    source({name, op});
    for (const auto& [key, dims] : attributes) graph_.check_divisors(dims);
    Regions regions;
    while (in_.accept_keyword("graph")) {
      regions.push_back(std::make_shared<Graph>(Parser(in_, table_, graph_.region()).parse()));
    }
    const Value value = graph_.add(*primitive, std::move(operands),
                                   primitive->attributes.with(attributes, op), std::move(regions));
    if (stated && *stated != value.type()) fail("the type is {}, not {}", value.type(), *stated);
    ++graph_.origin.operators[op];
    return value;
  }

  void source(Source source) {
    if (in_.accept_keyword("from")) {
      source.op = in_.string();
      source.name = in_.string();
    }
    graph_.set_source(std::move(source));
  }

  Value value_named(const std::string& name) const {
    const auto found = values_.find(name);
    require(found != values_.end(), "{} is not defined", name);
    return found->second;
  }

  Scanner& in_;
  const PrimitiveTable& table_;
  Graph graph_;
  std::map<std::string, Value> values_;
};

}  // namespace

Graph parse_graph(std::string_view text, const PrimitiveTable& table,
                  const std::map<std::string, int64_t>& fixed) {
  Scanner in(text, fixed);
  try {
    require(in.accept_keyword("graph"), "expected \"graph\"");
    Graph graph = Parser(in, table, {}).parse();
    require(in.peek() == 0, "there is text after the graph");
    return graph;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("line {}: {}", in.line(), error.what());
  }
}

bool is_graph_text(std::string_view text) {
  const std::map<std::string, int64_t> none;
  Scanner in(text, none);
  return in.accept_keyword("graph") && in.accept('{');
}

}  // namespace trivet
