// The GPU's kernel templates. Each writes one block's part of one kind of kernel, has an Evaluator
// fill in the loads and the epilogue, and returns the number of blocks.
#pragma once

#include "backend/kernel_builder.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// Any group without reductions: each point of the domain on its own, from the definitions alone.
Dim emit_elementwise(KernelBuilder& b);

/// A group with reductions, which all run along the same rows.
Dim emit_reduce(KernelBuilder& b, const Gpu& gpu);

/// A pool, or a convolution that keeps its channels apart.
Dim emit_window(KernelBuilder& b, Value anchor);

Dim emit_scan(KernelBuilder& b, Value anchor);
Dim emit_scatter(KernelBuilder& b, Value anchor);

/// The places of elements in sorted order.
Dim emit_sort(KernelBuilder& b, Value anchor);

}  // namespace trivet::cuda
