// The compile cache. An artifact goes by a hash of all that it was made from, the weights' elements
// included, so an entry is never stale.
#pragma once

#include <optional>
#include <string>

#include "driver/backends.h"
#include "driver/cache_folder.h"
#include "ir/graph/graph.h"
#include "support/memory.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// The place of one compilation, in memory and in the folder.
class CacheEntry {
 public:
  CacheEntry(const Graph& graph, const Backends& backends, const CompileOptions& options);

  std::optional<SharedBytes> find() const;
  void keep(const SharedBytes& artifact) const;

 private:
  std::string key_;  ///< Empty if nothing is to be kept.
  std::optional<CacheFolder> folder_;
};

/// `cache_dir`, or else `TRIVET_CACHE_DIR`. Empty if there is neither.
std::string cache_folder(const CompileOptions& options);

struct CacheInfo {
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t entries = 0;  ///< That the cache itself keeps in memory, like the next two.
  int64_t bytes = 0;
  int64_t max_bytes = 0;
};

CacheInfo cache_info();

/// Empties the memory, and zeroes the counts. Folders are left alone.
void clear_cache();

}  // namespace trivet
