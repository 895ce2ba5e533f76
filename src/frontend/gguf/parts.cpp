#include "frontend/gguf/parts.h"

#include <filesystem>

#include "frontend/external_data.h"
#include "io/source_files.h"
#include "support/error.h"

namespace trivet::gguf {
namespace {

/// What a part says of its place. `number` counts from 0.
struct Split {
  int64_t number;
  int64_t parts;
  int64_t tensors;

  explicit Split(const GgufFile& file)
      : number(file["split.no"].integer(0, UINT16_MAX)),
        parts(file["split.count"].integer(number + 1, UINT16_MAX)),
        tensors(file["split.tensors.count"].integer(0, INT32_MAX)) {}

  bool operator==(const Split&) const = default;
  std::string ending() const { return fmt::format("-{:05}-of-{:05}.gguf", number + 1, parts); }
};

GgufFile read_part(const std::string& sibling, const std::string& name, const Split& expected) try {
  const std::string path = external_data_file(sibling, name, "the file");
  require(std::filesystem::exists(path), "it is missing");
  GgufFile part = read_gguf(read_source_file(path));
  const Split found(part);
  require(found == expected, "it is part {} of {} of a model with {} tensors, and not with {}",
          found.number + 1, found.parts, found.tensors, expected.tensors);
  return part;
} catch (const ModelError& error) {
  fail("its part {}: {}", quote(name), error.what());
}

}  // namespace

GgufFile read_model(const SharedBytes& content, const std::string& path) {
  GgufFile named = read_gguf(content);
  if (named["split.count"].number_or(1) <= 1) return named;
  const Split own(named);
  std::string stem = std::filesystem::path(path).filename();
  require(has_ending(stem, own.ending()),
          "it is part {} of {}, and the others are found only from a name that ends in {}",
          own.number + 1, own.parts, quote(own.ending()));
  stem.resize(stem.size() - own.ending().size());

  Split split = own;
  const auto part = [&](int64_t number) {
    split.number = number;
    return split == own ? named : read_part(path, stem + split.ending(), split);
  };
  GgufFile whole = part(0);
  for (int64_t number = 1; number < own.parts; ++number) {
    GgufFile next = part(number);
    whole.tensors.merge(next.tensors);
    if (!next.tensors.empty())
      fail("two of its parts have the tensor {}", quote(next.tensors.begin()->first));
  }
  require(std::ssize(whole.tensors) == own.tensors, "its parts have {} tensors, but claim {}",
          whole.tensors.size(), own.tensors);
  return whole;
}

}  // namespace trivet::gguf
