// From ONNX's element types and stored tensors to ours.
#pragma once

#include <map>
#include <string>

#include "frontend/onnx/item.h"
#include "frontend/onnx/proto.h"
#include "ir/graph/constant.h"
#include "support/memory.h"

namespace trivet::onnx {

/// Throws a ModelError that names a type which is not supported.
DType to_dtype(int64_t element_type);

/// The 8-bit type that holds one of ONNX's integers, and how many bits that has: 8 for any type
/// but the narrow ones, which `to_dtype` refuses.
std::pair<DType, int64_t> to_code_type(int64_t element_type);

/// Makes constants that point into the model's bytes, or into the files of its external data.
class TensorReader {
 public:
  /// `path` is the model's, or empty for a model in memory.
  TensorReader(SharedBytes model, std::string path)
      : model_(std::move(model)), path_(std::move(path)) {}

  Constant read(const TensorProto& tensor);
  /// The same for an initializer, which may hold packed codes. `add` puts its constant in a graph.
  Item read(const TensorProto& tensor, const std::function<Value(const Constant&)>& add);

 private:
  SharedBytes stored_bytes(const TensorProto& tensor) const;
  SharedBytes external_bytes(const TensorProto& tensor, int64_t size);

  SharedBytes model_;
  std::string path_;
  std::map<std::string_view, SharedBytes> files_;  ///< By location. Each is mapped once.
};

}  // namespace trivet::onnx
