// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <string>

#include "support/memory.h"

namespace trivet {

/// Maps a regular file, read-only. Throws FileError.
SharedBytes map_file(const std::string& path);

/// Writes the file whole, or else leaves what was there, even if the process is killed. A file that
/// is replaced keeps its permissions. Throws FileError.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace trivet
