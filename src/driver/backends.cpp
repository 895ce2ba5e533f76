#include "driver/backends.h"

#include <algorithm>
#include <sstream>

#include "backend/cpu/backend.h"
#include "backend/cuda/backend.h"
#include "runtime/exec/variants.h"

namespace trivet {
namespace {

/// The one place that lists the back ends.
std::unique_ptr<Backend> named_backend(const std::string& name, const std::string& device) {
  if (name.starts_with("cuda")) return cuda::make_backend(cuda::resolve_target(name, device));
  return cpu::make_backend(cpu::resolve_target(name));
}

}  // namespace

Backends make_backends(const CompileOptions& options) {
  Backends backends;
  std::istringstream names(options.target + ',');
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    std::unique_ptr<Backend> backend = named_backend(name, options.device);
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
