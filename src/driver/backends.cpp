#include "driver/backends.h"

#include <algorithm>
#include <sstream>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "driver/pipeline.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/quantised.h"
#include "runtime/exec/variants.h"

namespace trivet {
namespace {

/// The one place that lists the back ends.
std::unique_ptr<Backend> named_backend(const std::string& name, const std::string& device,
                                       bool has_integers) {
  if (name.starts_with("cuda")) return cuda::make_backend(cuda::resolve_target(name, device));
  const Cpu target = cpu::resolve_target(name);
  return cpu::make_backend(has_integers ? target : without_dot_products(target));
}

Backends named_backends(const CompileOptions& options, bool has_integers) {
  Backends backends;
  std::istringstream names(options.target + ',');
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    std::unique_ptr<Backend> backend = named_backend(name, options.device, has_integers);
    const auto is_alike = [&](const auto& other) {
      return other->target().features == backend->target().features;
    };
    if (std::ranges::any_of(backends, is_alike)) continue;
    const auto place = std::ranges::upper_bound(backends, backend->preference(), std::greater(),
                                                &Backend::preference);
    backends.insert(place, std::move(backend));
  }
  require<InputError>(backends.size() <= max_targets, "{} targets are over the limit of {}",
                      backends.size(), max_targets);
  return backends;
}

}  // namespace

Backends make_backends(const CompileOptions& options) { return named_backends(options, true); }

Backends make_backends(const CompileOptions& options, const Graph& graph) {
  bool has_integers = is_integer(options.precision);
  for_all_nodes(graph, [&](const Node& node) {
    has_integers |= node.is(prim::dequantise) || node.is(prim::unpack_blocks) ||
                    node.is(prim::block_matmul) || is_widening(node);
  });
  return named_backends(options, has_integers);
}

std::unique_ptr<Backend> make_backend(const CompileOptions& options) {
  Backends backends = make_backends(options);
  std::vector<Variant> variants;
  for (const auto& backend : backends) {
    const auto& [name, architecture, features] = backend->target();
    variants.push_back({name, architecture, features});
  }
  const auto runs = [&](size_t i, Device device) { return backends[i]->runs_on(device); };
  return std::move(backends[pick_variant(variants, options.device, runs)]);
}

}  // namespace trivet
