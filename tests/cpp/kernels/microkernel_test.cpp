// A new number type takes one file and one row, and nothing else of the GEMM has to change.
#include "backend/cpu/gemm/microkernels/f32.h"
#include "kernels/i8_microkernel.h"
#include "kernels/windows.h"

namespace trivet::test {
namespace {

const cpu::MicrokernelType f64_microkernel{
    .a = DType::F64, .b = DType::F64, .accumulator = DType::F64, .step = cpu::f32_step};

class NewMicrokernel : public OnCpu {
 protected:
  NewMicrokernel() { types_.insert(types_.end(), {&cpu::i8_microkernel, &f64_microkernel}); }
  ~NewMicrokernel() override { types_.resize(types_.size() - 2); }

 private:
  std::vector<const cpu::MicrokernelType*>& types_ = cpu::microkernel_types();
};

const Options exact{.kernel = "gemm", .tolerance = 0, .l2_bytes = 4096};

Case dense(DType type, int64_t k, int64_t n) {
  return [=](Net& net, const Dims& s) {
    return ops::matmul(net.input({s[0], k}, type), net.weights({k, n}, type)) +
           net.weights({n}, type);
  };
}

TEST_F(NewMicrokernel, MultipliesInt8InStepsOfFour) {
  check_symbolic(dense(DType::I8, 148, 19), {{0}, {1}, {13}}, exact);
  check_static(dense(DType::I8, 20, 64), {{7}}, exact);
}

TEST_F(NewMicrokernel, ConvolvesInt8) {
  const Case grouped = [](Net& net, const Dims& s) {
    return ops::conv(net.input(s, DType::I8), net.weights({3, 3, 8, 10}, DType::I8),
                     square(2, 3, 1, 1), 2);
  };
  check_static(grouped, {{1, 5, 4, 16}}, exact);
}

TEST_F(NewMicrokernel, MultipliesFloat64) {
  check_symbolic(dense(DType::F64, 70, 11), {{1}, {13}},
                 {.kernel = "gemm", .tolerance = 1e-12, .l2_bytes = 4096});
}

TEST_F(NewMicrokernel, LeavesAKThatItsStepDoesNotDivide) {
  check_static(dense(DType::I8, 6, 5), {{3}}, {.kernel = "elementwise", .tolerance = 0});
}

}  // namespace
}  // namespace trivet::test
