// The files that a model or its inputs are made from. Mapping them spares a copy of the weights,
// but then whoever writes into one changes the model. So a job that maps them watches them too.
#pragma once

#include <functional>
#include <vector>

#include "platform/file.h"
#include "trivet/error.hpp"

namespace trivet {

/// Mapped within `watching_sources`, and copied anywhere else. Such a file may be the user's only
/// copy, so `write_file` will not replace it. Throws FileError.
SharedBytes read_source_file(const std::string& path);

/// Throws ModelError if a file that this thread's job has mapped is no longer as it was.
void check_sources();

/// Keeps a job that goes through the weights once from holding them twice. Any thread may tell it
/// of the bytes that it is done with. Now and then it evicts the job's files, and trims the heap.
std::function<void(int64_t)> make_trimmer();

/// The state of `watching_sources`.
struct SourceWatch {
  SourceWatch();
  SourceWatch(const SourceWatch&) = delete;
  SourceWatch& operator=(const SourceWatch&) = delete;
  ~SourceWatch();

  SourceWatch* outer;
  std::vector<std::shared_ptr<const WatchedFile>> files;
};

/// The result of `job`, which must not refer to the files. A change to one is the error, in place
/// of whatever the job made of it.
auto watching_sources(const auto& job) {
  SourceWatch watch;
  try {
    auto result = job();
    check_sources();
    return result;
  } catch (const Error&) {
    check_sources();
    throw;
  }
}

}  // namespace trivet
