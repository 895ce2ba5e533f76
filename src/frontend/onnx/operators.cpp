#include "frontend/onnx/operators.h"

#include "frontend/onnx/ops/microsoft/families.h"
#include "frontend/onnx/ops/standard/families.h"

namespace trivet::onnx {

OperatorTable joined(std::initializer_list<const OperatorTable*> families) {
  OperatorTable rows;
  for (const OperatorTable* family : families) {
    for (const auto& row : *family) invariant(rows.insert(row).second, "an operator has two rows");
  }
  return rows;
}

const std::map<std::string_view, OperatorTable>& all_operators() {
  // A row for each folder of ops/.
  static const std::map<std::string_view, OperatorTable> domains{
      {"", standard_operators()},
      {"com.microsoft", joined({&block_quantised_operators, &decoder_operators, &qlinear_operators,
                                &quantised_layer_operators})},
  };
  return domains;
}

const Operator* find_operator(const NodeProto& node) {
  const auto domain = all_operators().find(node.domain);
  if (domain == all_operators().end()) return nullptr;
  const auto row = domain->second.find(node.op);
  return row == domain->second.end() ? nullptr : &row->second;
}

Items Operator::build(NodeReader& node) const {
  if (const auto* converter = std::get_if<ItemConverter>(&convert)) return (*converter)(node);
  Items results;
  for (const Value result : std::get<Converter>(convert)(node))
    results.emplace_back(node.rounded(result));
  return results;
}

int64_t checked_opset(int64_t opset) {
  require(opset >= oldest_opset && opset <= newest_opset,
          "the model has opset {}, and only {} to {} are supported; onnx.version_converter can "
          "convert it",
          opset, oldest_opset, newest_opset);
  return opset;
}

}  // namespace trivet::onnx
