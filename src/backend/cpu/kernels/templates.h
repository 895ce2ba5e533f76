// The CPU's kernel templates. Each writes the loops of one kind of kernel, has an Evaluator fill in
// the loads and the epilogue, and returns the number of tasks.
#pragma once

#include "backend/kernel_builder.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// Any group: each point of the domain on its own, from the definitions alone.
Dim emit_elementwise(KernelBuilder& b, const Cpu& target);

/// The same, where `find_partitions` has found where to cut the domain.
Dim emit_partitioned(KernelBuilder& b, const Cpu& target, const std::vector<Dims>& cuts);

/// A group with reductions, which all run along the same rows.
Dim emit_reduce(KernelBuilder& b, const Cpu& target);

/// A pool, or a convolution that keeps its channels apart.
Dim emit_window(KernelBuilder& b, const Cpu& target, Value anchor);

/// A scan or a scatter.
Dim emit_scan_or_scatter(KernelBuilder& b, const Cpu& target, Value anchor);

/// The places of elements in sorted order.
Dim emit_sort(KernelBuilder& b, Value anchor);

}  // namespace trivet::cpu
