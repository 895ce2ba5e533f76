// Reading files by mapping them, and writing them whole or not at all.
#pragma once

#include <functional>
#include <string>

#include "support/memory.h"

namespace trivet {

/// Maps a regular file, read-only. Throws FileError.
SharedBytes map_file(const std::string& path);

/// Has `write` fill a temporary file beside `path`, given its name, then renames it to `path`.
/// If anything fails, or the process is killed, `path` is untouched. A file that is replaced keeps
/// its permissions.
void replace_file(const std::string& path, const std::function<void(const std::string&)>& write);

/// `replace_file` with the given content.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace trivet
