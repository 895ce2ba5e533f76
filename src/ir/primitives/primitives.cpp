#include "ir/primitives/primitives.h"

#include "ir/primitives/attention.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/control.h"
#include "ir/primitives/hadamard.h"
#include "ir/primitives/ordered_matmul.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/paired_matmul.h"
#include "ir/primitives/quantised.h"

namespace trivet {

const Primitive* find_primitive(std::string_view name) {
  static const std::vector<const Primitive*> all = [] {
    std::vector list{&prim::sizes,         &prim::iota,         &prim::reshape, &prim::transpose,
                     &prim::broadcast,     &prim::slice,        &prim::pad,     &prim::concat,
                     &prim::gather,        &prim::matmul,       &prim::conv,    &prim::pack,
                     &prim::pool(Op::Add), &prim::pool(Op::Max)};
    list.insert(list.end(), {&prim::toeplitz, &prim::sorted_places, &prim::scatter({})});
    list.insert(list.end(), {&prim::dequantise, &prim::unpack_bits, &prim::ordered_matmul,
                             &prim::paired_matmul, &prim::hadamard, &prim::attention});
    list.insert(list.end(), {&prim::unpack_blocks, &prim::round_blocks, &prim::block_matmul,
                             &prim::scale_and_shift, &prim::observed, &prim::map_codes});
    for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max}) {
      list.insert(list.end(), {&prim::reduce(op), &prim::scan(op), &prim::scatter(op)});
    }
    list.insert(list.end(), {&prim::read_size, &prim::branch, &prim::loop, &prim::result});
    for (int i = 0; i < op_count; ++i) list.push_back(&prim::elementwise(static_cast<Op>(i)));
    for (int i = 0; i < dtype_count; ++i) {
      list.push_back(&prim::cast(static_cast<DType>(i)));
      list.push_back(&prim::bitcast(static_cast<DType>(i)));
    }
    return list;
  }();
  for (const Primitive* primitive : all) {
    if (primitive->name == name) return primitive;
  }
  return nullptr;
}

}  // namespace trivet
