// The GPU's kernel templates that multiply matrices. Unlike those in kernels/, they wait for the
// earlier kernels themselves, and admit the next one.
#pragma once

#include "backend/kernel_builder.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// A matmul or a convolution, with its epilogue.
Dim emit_gemm(KernelBuilder& b, const Gpu& gpu, Value anchor);

/// The attention primitive, and the matmul before it if the group has that.
Dim emit_attention(KernelBuilder& b, const Gpu& gpu);

/// Two matmuls, with any other reductions along the rows between them.
Dim emit_matmul_chain(KernelBuilder& b, const Gpu& gpu);

}  // namespace trivet::cuda
