// A decoder's `generate` entry point, and what its artifact says of it.
#pragma once

#include <utility>

#include "runtime/model_core.h"

namespace trivet::runtime {

struct Decoder {
  /// Throws ModelError unless the model keeps the contract of format/generation.h.
  explicit Decoder(std::shared_ptr<const Model::Core> core);

  /// Those under a key of the metadata.
  std::vector<double> numbers(const char* key) const;
  double number(const char* key, double otherwise) const;
  /// 0 if there is none.
  int64_t count(const char* key) const;

  /// Whether a text's keys are no longer those of its short beginnings.
  bool is_long(size_t length) const { return std::cmp_greater(length, short_context); }

  std::shared_ptr<const Model::Core> model;
  bool is_paged = false;  ///< Otherwise it has the `unpaged_inputs`, and a run takes one text.
  DimRegister capacity = 0;
  int64_t page_bytes = 0;  ///< In all states together.
  int64_t vocabulary = 0;
  int64_t context = 0;
  int64_t short_context = 0;
};

}  // namespace trivet::runtime
