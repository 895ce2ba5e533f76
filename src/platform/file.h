// Reading and mapping files, and writing them whole or not at all.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "platform/bus_errors.h"
#include "support/memory.h"

namespace trivet {

/// Maps a regular file, read-only. If it is cut short later, it reads as zeros. Throws FileError.
SharedBytes map_file(const std::string& path);

/// From now on, `write_file` will not replace this file.
void protect_source(const std::string& path);

/// A regular file's content, in memory that no later change to the file reaches. Throws FileError.
SharedBytes read_file(const std::string& path);

/// A file's device, inode, size, and times of last write and of last change.
using FileStamp = std::array<int64_t, 5>;

/// A mapped file that knows whether it has changed.
class WatchedFile {
 public:
  /// A descriptor follows the file under whatever name. A name costs none, for a model of thousands
  /// of files, but then a file that is moved or replaced counts as changed.
  enum class By : uint8_t { Descriptor, Name };

  /// Throws FileError.
  WatchedFile(const std::string& path, By by);
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;
  ~WatchedFile();

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return content_.bytes; }

  /// It may have, since it was mapped. That is also the answer once someone closes the descriptor.
  bool has_changed() const;
  /// Whether a read has passed its end, after which all of it reads as zeros.
  bool was_cut_short() const { return guard_->has_tripped(); }

 private:
  std::string path_;
  SharedBytes content_;
  std::optional<BusErrorGuard> guard_;
  FileStamp stamp_{};
  int descriptor_ = -1;
};

/// Writes the file whole, or else leaves what was there, even if the process is killed. A file that
/// is replaced keeps its permissions. Throws FileError, or InputError for a source.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace trivet
