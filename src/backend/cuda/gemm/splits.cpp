#include "backend/cuda/gemm/splits.h"

#include "backend/cuda/codegen/intrinsics.h"

namespace trivet::cuda {

loop::Value arrives_last(KernelBuilder& b, const Dim& thread, const loop::Value& arrivals,
                         const Dim& tile, const Dim& splits) {
  barrier(b);
  b.when_holds(-thread, [&] { b.store(arrivals, arrive(b, b.offset(counters(b), tile), splits)); });
  barrier(b);
  return b.apply(Op::Equal, {b.convert(b.load(arrivals, 1), DType::I64), b.index(splits - 1)});
}

}  // namespace trivet::cuda
