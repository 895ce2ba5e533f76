#include "frontend/mxnet/operators.h"

#include <ranges>

namespace trivet::mxnet {

const std::map<std::string_view, Converter>& all_operators() {
  static const auto all = [] {
    std::map<std::string_view, Converter> rows;
    for (const OperatorTable* family :
         {&activation_operators, &arithmetic_operators, &attention_operators, &function_operators,
          &indexing_operators, &normalisation_operators, &product_operators, &reduction_operators,
          &reshape_operators, &sequence_operators, &shape_operators, &slice_operators,
          &source_operators, &window_operators}) {
      for (const Operator& row : *family) {
        for (const auto name : std::views::split(row.names, ' ')) {
          invariant(rows.emplace(std::string_view(name.begin(), name.end()), row.convert).second,
                    "an operator has two rows");
        }
      }
    }
    return rows;
  }();
  return all;
}

}  // namespace trivet::mxnet
