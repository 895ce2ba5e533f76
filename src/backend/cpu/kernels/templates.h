// The CPU's kernel templates. Each writes the loops of one kind of kernel, has an Evaluator fill in
// the loads and the epilogue, and returns the number of tasks.
#pragma once

#include "backend/kernel_builder.h"
#include "target/target.h"

namespace trivet::cpu {

/// Any group: each point of the domain on its own, from the definitions alone.
Dim emit_elementwise(KernelBuilder& b, const Target& target);

/// The same, where `find_cuts` has found where to cut the domain.
Dim emit_partitioned(KernelBuilder& b, const Target& target, const std::vector<Dims>& cuts);

/// A group with reductions, which all run along the same rows.
Dim emit_reduce(KernelBuilder& b, const Target& target);

/// Two matmuls, with reductions along the rows between them.
Dim emit_attention(KernelBuilder& b, const Target& target);

/// A pool, or a convolution that keeps its channels apart.
Dim emit_window(KernelBuilder& b, const Target& target, Value anchor);

/// A scan or a scatter.
Dim emit_scan_or_scatter(KernelBuilder& b, const Target& target, Value anchor);

/// The places of elements in sorted order.
Dim emit_sort(KernelBuilder& b, Value anchor);

/// A matmul or a convolution that `can_contract` accepts, and the window after it, if there is
/// one.
Dim emit_gemm(KernelBuilder& b, const Target& target, const Values& anchors);
bool can_gemm(const KernelBuilder& b, const Target& target, Value anchor);

/// The part of `contract` for a matmul of one row with packed weights, which skips its zeros.
Dim emit_sparse_gemv(KernelBuilder& b, const Target& target, Value anchor);

}  // namespace trivet::cpu
