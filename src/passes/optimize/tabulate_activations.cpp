#include "passes/optimize/tabulate_activations.h"

#include "ir/graph/rewrite.h"
#include "ir/reference/known.h"
#include "passes/analysis/codes.h"

namespace trivet {
namespace {

constexpr int code_count = UINT8_MAX + 1;

/// A value whose elements each follow from one of `codes`, which is of the new graph.
struct Table {
  Value codes;  ///< Null for a constant.
  std::vector<Scalar> results;
  bool is_costly = false;
};

class Tabulator {
 public:
  Value operator()(Graph& out, const Node& node, const Values& operands) {
    std::optional<Table> table = tabulate(node, operands);
    if (!table) return {};
    const Table& kept = tables_[node.id] = *std::move(table);
    if (!kept.is_costly || Value(&node).dtype() != DType::U8) return {};
    attr::MapCodes map;
    for (const Scalar& result : kept.results) map.table.push_back(result.integer);
    return out.add(prim::map_codes, {kept.codes}, std::move(map));
  }

 private:
  std::optional<Table> table_of(Value old, Value made) const {
    if (const auto found = tables_.find(old->id); found != tables_.end()) return found->second;
    if (const std::optional<Scalar> number = ops::present_scalar(old))
      return Table{.results = std::vector(code_count, *number)};
    if (old.dtype() != DType::U8) return std::nullopt;
    Table same{made};
    for (int code = 0; code < code_count; ++code)
      same.results.push_back(make_integer(DType::U8, code));
    return same;
  }

  std::optional<Table> tabulate(const Node& node, const Values& operands) const {
    const DType type = node.definition->type.dtype;
    const std::optional<Op> op = elementwise_op(node);
    if ((!op && !node.is(prim::cast(type))) || node.definition->body->divides_integers())
      return std::nullopt;
    // A division by a scale is about to become a multiplication.
    Table result{.is_costly = op && op != Op::Div && is_costly(*op)};
    std::vector<Table> parts;
    for (size_t i = 0; i < operands.size(); ++i) {
      const std::optional<Table> part = table_of(node.operands[i], operands[i]);
      if (!part || (part->codes && result.codes && part->codes != result.codes))
        return std::nullopt;
      if (part->codes) result.codes = part->codes;
      result.is_costly |= part->is_costly;
      parts.push_back(*part);
    }
    if (!result.codes) return std::nullopt;
    for (int code = 0; code < code_count; ++code) {
      std::vector<Scalar> arguments;
      for (const Table& part : parts) arguments.push_back(part.results[code]);
      result.results.push_back(op ? compute(*op, arguments) : convert(arguments[0], type));
    }
    return result;
  }

  std::map<size_t, Table> tables_;  ///< By the ids of old nodes.
};

}  // namespace

Graph tabulate_activations(const Graph& graph) {
  return has_integer_convs(graph) ? rewrite(graph, Tabulator()) : remove_dead_nodes(graph);
}

}  // namespace trivet
