#include "target/gpu.h"

#include "format/cuda_abi.h"

namespace trivet {

Gpu usual_gpu(int capability) {
  const std::string feature = "sm_" + std::to_string(capability);
  const auto with = [&](int multiprocessors, int64_t shared_kib) {
    const Target target{"cuda:" + feature, std::string(cuda::architecture), {feature}};
    return Gpu{target, capability, multiprocessors, shared_kib * 1024};
  };
  switch (capability) {
    case 75: return with(40, 64);    // T4
    case 80: return with(108, 163);  // A100
    case 87: return with(16, 163);   // Orin
    case 90: return with(132, 227);  // H100
    case 100:
    case 103: return with(148, 227);  // B200 and B300
    default: return with(82, 99);     // All others have at least the RTX 3090's shared memory.
  }
}

}  // namespace trivet
