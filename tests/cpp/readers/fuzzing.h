// What libFuzzer's targets for the readers of files share. docs/internals/testing.md says how to
// run them.
#pragma once

#include <functional>
#include <random>
#include <span>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

/// libFuzzer's own mutation of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_dim);

namespace trivet::test {

using Bytes = std::span<const std::byte>;

/// Each target defines these two: what is done with a file, and how the next file is made from it.
void read_file(std::string_view file);
std::string mutate(std::string file, std::mt19937& random);

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// A reader may refuse a file. Any other exception is a finding.
void allowing_refusal(const std::function<void()>& read);

/// Gives `read` the path of a file with this content.
void with_file(std::string_view content, const std::function<void(const std::string&)>& read);

/// These read all of what a reader returned, so that the sanitizers see where it points.
void touch(Bytes bytes);
void touch(const Tensor& tensor);
void touch(const Graph& graph);

std::string mutate_bytes(std::string bytes);

/// A small number, or one at the edge of some range.
int64_t telling_number(std::mt19937& random);

/// Replaces a number, or a word by another of the same text, or else mutates bytes.
std::string mutate_text(std::string text, std::mt19937& random);

}  // namespace trivet::test
