// All that the driver knows of a kind of processor.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/kernel_builder.h"
#include "ir/graph/rewrite.h"
#include "passes/analysis/conv_plan.h"
#include "schedule/rules.h"
#include "target/target.h"

namespace trivet {

/// How a GEMM's kernel wants its constant weights packed. See `attr::Packing`.
struct PanelShape {
  int64_t width;
  int64_t kr = 1;

  bool operator==(const PanelShape&) const = default;
};

struct IntegerGemm {
  /// If set, it is faster where no two neighbouring weights along K add up to more than this.
  std::optional<int64_t> pair_limit;
  PlanConv plan_conv;
};

struct EmittedKernel {
  std::string name;  ///< Of its kernel template.
  Dim tasks;
};

/// Compiles for one target. Any thread may call any of these at any time.
class Backend : public ScheduleRules {
 public:
  using Kernels = std::span<const GroupKernel>;

  // Choosing one.

  virtual const Target& target() const = 0;
  /// A machine loads the target with the highest preference that it can run. GPUs come before CPUs.
  virtual int preference() const = 0;
  virtual bool runs_on(Device device) const = 0;
  /// All that the code depends on beside the target.
  virtual std::string cache_key() const = 0;
  /// Whether a 16-bit `precision` rounds what is multiplied by the weights too.
  virtual bool rounds_activations() const = 0;
  /// Nothing, if it has no kernels that multiply codes.
  virtual std::optional<IntegerGemm> integer_gemm() const { return std::nullopt; }

  // Lowering the graph. ScheduleRules has what the next phase asks.

  virtual std::vector<Pass> passes(const Numerics& numerics) const = 0;
  /// For a node that it `has_gemm_for`.
  virtual PanelShape panel_shape(const Node& gemm) const = 0;
  /// Whether its kernels can compute a node that is in a lowered form, as with packed weights.
  virtual bool takes(const Node& node) const = 0;

  // Generating code.

  /// Writes the loops of the builder's group, whose result is not empty.
  virtual EmittedKernel emit(KernelBuilder& b) const = 0;
  /// An artifact's code section.
  virtual std::vector<std::byte> generate_code(Kernels kernels) const = 0;
  /// Takes the library that does so out of this process's memory, until it runs again.
  virtual void evict_compiler() const {}

  /// What `--emit` calls the language between the loop IR and the assembly.
  virtual std::string_view language() const = 0;
  virtual std::string source(Kernels kernels) const = 0;
  virtual std::string assembly(const loop::Kernel& kernel) const = 0;
};

/// Throws InternalError unless the back end takes every node, and from level 2 on, the constant
/// weights of each of its GEMMs are packed as it asks.
void verify_lowered(const Graph& graph, const Backend& backend, int level);

/// Has the back end write a group's kernel, and verifies that.
GroupKernel write_kernel(const PlacedGroup& placed, const Backend& backend,
                         const Numerics& numerics);

}  // namespace trivet
