#include "ops/primitives.h"

namespace trivet {

const Primitive* find_primitive(std::string_view name) {
  static const std::vector<const Primitive*> all = [] {
    std::vector list{&prim::sizes,         &prim::iota,         &prim::reshape, &prim::transpose,
                     &prim::broadcast,     &prim::slice,        &prim::pad,     &prim::concat,
                     &prim::gather,        &prim::matmul,       &prim::conv,    &prim::pack,
                     &prim::pool(Op::Add), &prim::pool(Op::Max)};
    for (const Op op : {Op::Add, Op::Mul, Op::Min, Op::Max}) list.push_back(&prim::reduce(op));
    for (int i = 0; i < op_count; ++i) list.push_back(&prim::pointwise(static_cast<Op>(i)));
    for (int i = 0; i < dtype_count; ++i) list.push_back(&prim::cast(static_cast<DType>(i)));
    return list;
  }();
  for (const Primitive* primitive : all) {
    if (primitive->name == name) return primitive;
  }
  return nullptr;
}

}  // namespace trivet
