#include "driver/cache_key.h"

#define XXH_INLINE_ALL
#include <fmt/ranges.h>
#include <xxhash.h>

#include "io/source_files.h"
#include "ir/graph/text.h"
#include "platform/file.h"
#include "platform/shared_library.h"
#include "platform/thread_pool.h"

namespace trivet {
namespace {

std::string hash(const void* data, size_t bytes) {
  const XXH128_hash_t bits = XXH3_128bits(data, bytes);
  return fmt::format("{:016x}{:016x}", bits.high64, bits.low64);
}

/// A hash of this library's file, since builds of one version may differ.
std::string compiler_identity() try {
  const SharedBytes file = map_file(file_of_code(reinterpret_cast<void*>(&compiler_identity)));
  return hash(file.bytes.data(), file.bytes.size());
} catch (const FileError&) {
  return version();
}

void find_constants(const Graph& graph, std::vector<const Constant*>& found) {
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::constant) && uses[node.id] > 0) found.push_back(&node.constant);
    for (const auto& region : node.regions) find_constants(*region, found);
  }
}

std::string describe(const Backends& backends) {
  std::string text;
  for (const auto& backend : backends) {
    const Target& target = backend->target();
    text += fmt::format("{} {} {};", target.name, target.features, backend->cache_key());
  }
  return text;
}

std::string describe(const Origin& origin) {
  std::string text = fmt::format("{} {} {} {} {}", origin.operators, origin.frozen_inputs,
                                 origin.first_sizes, origin.entries, origin.encodes_texts);
  for (const StatePair& state : origin.states) {
    text += quote(state.input) + quote(state.output);
    if (state.first) text += fmt::format("{}", state.first->shape());
  }
  if (!origin.metadata) return text;
  for (const auto& [key, bytes] : *origin.metadata)
    text += quote(key) + hash(bytes.data(), bytes.size());
  return text;
}

}  // namespace

std::string cache_key(const Graph& graph, const Backends& backends, const Settings& settings) {
  const StageTimer timer("cache key");
  static const std::string compiler = compiler_identity();
  std::vector<const Constant*> constants;
  find_constants(graph, constants);
  for (const StatePair& state : graph.origin.states) {
    if (state.first) constants.push_back(&*state.first);
  }
  std::vector<std::string> hashes(constants.size());
  const auto trim = make_trimmer();
  parallel_for(std::ssize(constants), [&](int64_t i) {
    const Tensor elements = constants[i]->load_unaligned();
    hashes[i] = hash(elements.data(), elements.bytes());
    trim(static_cast<int64_t>(elements.bytes()));
  });
  const std::string all =
      fmt::format("{} {} {} {} {} {} {} {}", compiler, describe(backends), settings.level,
                  static_cast<int>(settings.precision), settings.fast_math, describe(graph.origin),
                  to_text(graph, {.max_elements = -1}), hashes);
  return hash(all.data(), all.size());
}

int64_t constant_bytes(const Graph& graph) {
  std::vector<const Constant*> constants;
  find_constants(graph, constants);
  int64_t total = 0;
  for (const Constant* constant : constants) total += constant->bytes();
  return total;
}

}  // namespace trivet
