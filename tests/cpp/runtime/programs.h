// Writing programs by hand, for the kernels in kernels/sample_kernels.cpp.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "format/artifact.h"
#include "trivet/model.hpp"

/// Expects `statement` to throw a `Kind` whose message contains `text`.
#define EXPECT_ERROR(statement, Kind, text) \
  EXPECT_THAT([&] { (void)(statement); }, testing::ThrowsMessage<Kind>(testing::HasSubstr(text)))

namespace trivet::test {

struct ProgramBuilder {
  /// The symbols are the first size registers.
  explicit ProgramBuilder(const std::vector<std::string>& symbols = {});

  DimRegister constant(int64_t value);
  DimRegister compute(DimOp op, DimRegister left, DimRegister right);

  BufferRegister input(const std::string& name, DType dtype, std::vector<DimRegister> shape);
  BufferRegister weight(const std::vector<float>& values);
  /// These two allocate a vector of floats.
  BufferRegister temporary(DimRegister length);
  BufferRegister output(const std::string& name, DimRegister length);
  void release(BufferRegister buffer);

  /// Each task claims enough work to be shared among threads.
  Launch& launch(const std::string& kernel, std::vector<BufferRegister> buffers, DimRegister tasks);

  SharedBytes artifact() const;
  Model model(Executor executor = Executor::Auto) const;

  std::string architecture;
  std::vector<std::string> features;
  Program program;
  std::vector<float> weights;
};

/// y = 8 * x + table[ids], for vectors of "n" <= 1000 elements and a table of 10, 20, 30.
ProgramBuilder lookup_program();

template <class T>
Tensor vector_of(DType dtype, const std::vector<T>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  std::ranges::copy(values, tensor.values<T>().begin());
  return tensor;
}

inline Tensor floats(const std::vector<float>& values) { return vector_of(DType::F32, values); }
inline Tensor longs(const std::vector<int64_t>& values) { return vector_of(DType::I64, values); }

std::vector<float> floats_in(const Tensor& tensor);

/// Where the code of an artifact's last variant ends. No checksum covers the padding after that.
inline size_t end_of_code(std::span<const std::byte> artifact) {
  size_t end = 0;
  read_artifact(artifact, [&](const auto& /*variants*/, const auto& code) {
    end = code.back().data() + code.back().size() - artifact.data();
    return 0;
  });
  return end;
}

/// Sets the number of threads for as long as it lives.
class UseThreads {
 public:
  explicit UseThreads(int count) { set_num_threads(count); }
  UseThreads(const UseThreads&) = delete;
  UseThreads& operator=(const UseThreads&) = delete;
  ~UseThreads() { set_num_threads(before_); }

 private:
  int before_ = get_num_threads();
};

}  // namespace trivet::test
