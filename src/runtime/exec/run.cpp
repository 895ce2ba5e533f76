#include "runtime/exec/run.h"

#include "support/error.h"

namespace trivet::runtime {

void fail_index(const Launch& launch, int64_t check, IndexFault fault) {
  invariant(check > 0 && check <= std::ssize(launch.checks), "a kernel failed an unknown check");
  const std::string& source = launch.checks[check - 1];
  if (fault.index == IndexFault::refusal && fault.extent == 1) throw InputError(source);
  if (fault.extent == IndexFault::zero_divisor)
    fail<InputError>("{}: integer division by zero", source);
  fail<InputError>("{}: index {} is out of range for an axis of {}", source, fault.index,
                   fault.extent);
}

Tensor Run::wrap_output(const Port& port, std::span<const int64_t> sizes,
                        std::shared_ptr<std::byte> memory, int64_t bytes) const {
  std::vector<int64_t> shape;
  shape.reserve(port.shape.size());
  for (const DimRegister size : port.shape) shape.push_back(sizes[size]);
  void* data = memory.get();
  Tensor tensor(port.dtype, std::move(shape), data, std::move(memory), executable.device());
  invariant(tensor.bytes() <= static_cast<size_t>(bytes), "an output is larger than its buffer");
  return tensor;
}

}  // namespace trivet::runtime
