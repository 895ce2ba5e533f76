// A thread takes one vector of the domain.
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "backend/inner_axes.h"
#include "ir/expr/shape.h"

namespace trivet::cuda {

Dim emit_elementwise(KernelBuilder& b) {
  const int64_t first = first_inner_axis(b);
  const Dims outer = part(b.group().domain, 0, first);
  const Dims inner = part(b.group().domain, first);
  const int lanes = lanes_for(b, product(inner));
  const Dim vectors = product(inner) / lanes;
  return for_threads(b, product(outer) * vectors, [&](const Dim& item) {
    const Dim position = b.let(item % vectors, vectors) * lanes + b.lane(lanes);
    Evaluator(b, {lanes})
        .store_result(join(unflatten(item / vectors, outer), unflatten(position, inner)));
  });
}

}  // namespace trivet::cuda
