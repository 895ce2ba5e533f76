// What a GGUF file says of its network. All of that is there to change the result, so whatever no
// one has asked for by the end is an error.
#pragma once

#include <set>

#include "io/gguf.h"

namespace trivet::models {

class GgufContents {
 public:
  explicit GgufContents(const GgufFile& file)
      : file_(file), prefix_(std::string(file["general.architecture"].text()) + '.') {}

  /// `key` is without the family's name, which the file has before it.
  GgufValue operator[](const std::string& key);
  /// For a key of which only one value is supported.
  void expect_if_given(const std::string& key, int64_t expected);

  bool has_tensor(const std::string& name) const { return file_.tensors.contains(name); }
  /// One that is missing is a ModelError.
  const GgufTensor& tensor(const std::string& name);

  /// A key may be left over only if it is 0, which turns a feature off.
  void refuse_other_keys() const;
  void refuse_other_tensors() const;

 private:
  const GgufFile& file_;
  std::string prefix_;
  std::set<std::string> asked_keys_;
  std::set<std::string> asked_tensors_;
};

}  // namespace trivet::models
