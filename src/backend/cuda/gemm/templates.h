// The GPU's kernel templates that multiply matrices. Unlike those in kernels/, they wait for the
// earlier kernels themselves, and admit the next one.
#pragma once

#include "backend/kernel_builder.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// A matmul or a convolution, with its epilogue.
Dim emit_gemm(KernelBuilder& b, const Gpu& gpu, Value anchor);

/// Two matmuls, with reductions along the rows between them.
Dim emit_attention(KernelBuilder& b, const Gpu& gpu);

}  // namespace trivet::cuda
