#include "runtime/exec/variants.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "platform/cpu.h"
#include "platform/thread_pool.h"
#include "support/error.h"

namespace trivet {
namespace {

using Bytes = std::span<const std::byte>;

/// Weights that differ do so within their first bytes, as a rule, so this needs no hash.
struct ContentOrder {
  bool operator()(Bytes a, Bytes b) const {
    if (a.size() != b.size() || a.empty()) return a.size() < b.size();
    return std::memcmp(a.data(), b.data(), a.size()) < 0;
  }
};

/// The weights of several variants, each once, in the order in which they first came.
class WeightPool {
 public:
  /// Points the program's weights into the pool. Gives where the last of them ends.
  int64_t add(Program& program, Bytes weights) {
    int64_t end = 0;
    for (Buffer& buffer : program.buffers) {
      if (buffer.kind != Buffer::Kind::Weight) continue;
      const Bytes content = weights.subspan(buffer.offset, buffer.bytes);
      const auto [place, is_new] = offsets_.emplace(content, round_up(bytes_, cache_line));
      if (is_new) bytes_ = place->second + buffer.bytes;
      buffer.offset = place->second;
      end = std::max(end, buffer.offset + buffer.bytes);
    }
    return end;
  }

  void write(std::byte* destination) const {
    const std::vector<std::pair<Bytes, int64_t>> all(offsets_.begin(), offsets_.end());
    parallel_for(std::ssize(all),
                 [&](int64_t i) { std::ranges::copy(all[i].first, destination + all[i].second); });
  }

 private:
  std::map<Bytes, int64_t, ContentOrder> offsets_;
  int64_t bytes_ = 0;
};

bool runs_on(Device gpu, const Variant& variant, const GpuNeeds& needs) try {
  return why_gpu_is_unfit(gpu, variant, needs).empty();
} catch (const DeviceError&) {
  return false;  // There is no driver, or no such GPU.
}

}  // namespace

SharedBytes merge_artifacts(const std::vector<SharedBytes>& artifacts) {
  if (artifacts.size() == 1) return artifacts.front();
  std::vector<ArtifactContents> sources;
  sources.reserve(artifacts.size());
  for (const SharedBytes& artifact : artifacts) sources.push_back(read_artifact(artifact.bytes));
  WeightPool pool;
  std::vector<ArtifactPart> parts;
  for (ArtifactContents& source : sources) {
    const int64_t weight_bytes = pool.add(source.variant.program, source.weights);
    parts.push_back({source.variant, source.code, weight_bytes});
  }
  return build_artifact(parts, [&](std::byte* weights) { pool.write(weights); });
}

size_t pick_variant(const std::vector<Variant>& variants, const std::string& device,
                    const std::function<GpuNeeds(size_t)>& needs_of) {
  const Device named = parse_device(device.empty() ? "cuda" : device);
  std::vector<size_t> candidates;
  for (size_t i = 0; i < variants.size(); ++i) {
    if (device.empty() || is_for_gpu(variants[i]) != named.is_host()) candidates.push_back(i);
  }
  require<InputError>(
      !candidates.empty(),
      "the device is {}, but the model's target is {}: compile it for the target {}", quote(device),
      quote(variants.front().target), quote(named.is_host() ? "cpu" : "cuda"));
  // Asking a GPU starts CUDA, which a process cannot fork after. So only a choice may ask.
  if (candidates.size() == 1) return candidates.front();
  const auto runs = [&](size_t i) {
    return is_for_gpu(variants[i]) ? runs_on(named, variants[i], needs_of(i))
                                   : missing_features(variants[i]).empty();
  };
  const auto found = std::ranges::find_if(candidates, runs);
  return found != candidates.end() ? *found : candidates.back();
}

void refuse_cpu(const std::vector<Variant>& variants) {
  std::vector<std::string> needs;
  for (const Variant& variant : variants) {
    const std::vector<std::string>& lacked =
        is_for_gpu(variant) ? variant.features : missing_features(variant);
    needs.push_back(
        fmt::format("for {} and needs {}", quote(variant.target), fmt::join(lacked, ", ")));
  }
  fail<DeviceError>(
      "the model was compiled {}, which this CPU lacks: it is {}. Compile the model again for this "
      "machine",
      fmt::join(needs, "; or "), host_name());
}

std::vector<std::string> missing_features(const Variant& variant) {
  if (variant.architecture != host_architecture()) return {variant.architecture};
  std::vector<std::string> missing = variant.features;
  std::erase_if(missing, [](const std::string& feature) {
    return std::ranges::count(host_features(), feature) > 0;
  });
  return missing;
}

}  // namespace trivet
