#include "driver/program/merge.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "platform/thread_pool.h"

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

}  // namespace

SharedBytes merge_artifacts(const std::vector<SharedBytes>& artifacts) {
  if (artifacts.size() == 1) return artifacts.front();
  std::vector<ArtifactContents> sources;
  for (const SharedBytes& artifact : artifacts) {
    for (const std::string& entry : read_artifact(artifact.bytes).entries)
      sources.push_back(read_artifact(artifact.bytes, {}, entry));
  }
  WeightPool pool;
  std::vector<ArtifactPart> parts;
  for (ArtifactContents& source : sources) {
    const int64_t weight_bytes = pool.add(source.variant.program, source.weights);
    parts.push_back({source.variant, source.code, weight_bytes});
  }
  return build_artifact(
      parts, [&](std::byte* weights) { pool.write(weights); }, sources[0].metadata);
}

}  // namespace trivet
