// A large artifact is mapped, since a copy would take longer than its first run, and processes
// could not share it. But then whoever writes into the file, as `cp` does, changes the model. So
// the file is watched, and no answer is given that was computed while it changed.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "platform/file.h"
#include "platform/fork_safe_mutex.h"

namespace trivet::runtime {

class MappedArtifact {
 public:
  /// Throws FileError.
  explicit MappedArtifact(std::string path);

  std::span<const std::byte> bytes() const { return file_.bytes(); }

  /// Gives what `read` made of the bytes as they were loaded, which may take a second call. Throws
  /// ModelError if they are gone.
  auto reading(const auto& read) const {
    if (is_attached_ && !file_.has_changed()) {
      auto result = read();
      if (!file_.has_changed()) return result;
    }
    detach();
    return read();
  }

  /// Puts a copy in the mapping's place, which no write can reach. Throws likewise.
  void detach() const;

 private:
  bool is_as_loaded() const;

  std::string path_;
  WatchedFile file_{path_, WatchedFile::By::Descriptor};
  std::vector<std::byte> header_;  ///< It has the checksum of all other checksums.
  mutable ForkSafeMutex detaching_;
  mutable std::atomic<bool> is_attached_ = true;
  mutable std::atomic<bool> is_lost_ = false;
};

}  // namespace trivet::runtime
