// The CPU's kernel templates that multiply matrices. Like those in kernels/, each returns the
// number of its tasks.
#pragma once

#include "backend/kernel_builder.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// A matmul or a convolution that has a microkernel, and the window after it, if there is one.
Dim emit_gemm(KernelBuilder& b, const Cpu& target, const Values& anchors);

/// What `emit_gemm` does for a `block_matmul` that rounds its rows, or for a pair of them.
Dim emit_block_gemm(KernelBuilder& b, const Cpu& target, const Values& anchors);

/// What `emit_gemm` does for one row of a matmul that is marked `sparse`.
Dim emit_sparse_gemv(KernelBuilder& b, const Cpu& target, Value anchor);

/// The attention primitive, and the matmul that gives its scores, if that is in the group.
Dim emit_attention(KernelBuilder& b, const Cpu& target);

/// What `emit_attention` does for sequences that are packed end to end, where
/// `is_packed_attention`.
Dim emit_packed_attention(KernelBuilder& b, const Cpu& target, const Values& anchors);
bool is_packed_attention(const KernelBuilder& b, const Cpu& target, const Values& anchors);

/// Two matmuls, with reductions along the rows between them.
Dim emit_matmul_chain(KernelBuilder& b, const Cpu& target);

}  // namespace trivet::cpu
