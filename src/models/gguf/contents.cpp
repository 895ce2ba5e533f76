#include "models/gguf/contents.h"

#include "support/error.h"

namespace trivet::models {

GgufValue GgufContents::operator[](const std::string& key) {
  return file_[*asked_keys_.insert(prefix_ + key).first];
}

void GgufContents::expect_if_given(const std::string& key, int64_t expected) {
  const GgufValue value = (*this)[key];
  if (!value.is_null() && value.number() != static_cast<double>(expected))
    value.refuse(fmt::to_string(expected));
}

const GgufTensor& GgufContents::tensor(const std::string& name) {
  require(has_tensor(name), "it has no tensor {}", quote(name));
  asked_tensors_.insert(name);
  return file_.tensors.at(name);
}

void GgufContents::refuse_other_keys() const {
  for (const auto& [key, value] : file_.metadata) {
    // Under "prism.", a file of any family says that its weights have been rotated.
    const bool counts = key.starts_with(prefix_) || key.starts_with("prism.");
    if (counts && !asked_keys_.contains(key) && value.is_set())
      fail("it sets {}, which is not supported", quote(key));
  }
}

void GgufContents::refuse_other_tensors() const {
  std::vector<std::string> others;
  for (const auto& [name, tensor] : file_.tensors) {
    if (!asked_tensors_.contains(name)) others.push_back(name);
  }
  require(others.empty(), "it has tensors that are no part of its family's network: {}",
          list_names(others));
}

}  // namespace trivet::models
