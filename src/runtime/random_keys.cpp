#include "runtime/random_keys.h"

#include <cstring>

#include "platform/process.h"

namespace trivet {

Tensor to_tensor(const RandomKey& key) {
  Tensor tensor(DType::U64, {2});
  std::memcpy(tensor.data(), &key, sizeof key);
  return tensor;
}

RandomKey Model::RandomKeys::next() { return {seed_ ? *seed_ : random_bits(), runs_++}; }

}  // namespace trivet
