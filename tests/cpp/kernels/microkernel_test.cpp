// A new number type takes one file and one row, and nothing else of the GEMM has to change.
#include "backend/cpu/gemm/microkernels/f32.h"
#include "kernels/i8_microkernel.h"
#include "kernels/windows.h"

namespace trivet::test {
namespace {

const cpu::MicrokernelType f64_microkernel{
    .a = DType::F64, .b = DType::F64, .accumulator = DType::F64, .step = cpu::f32_step};

/// One instruction of x86 multiplies pairs of int16, and adds each pair's products. The schedules
/// of every instruction set run on this machine, so this keeps to the width that all of x86 has.
loop::Value pmaddwd(loop::Builder& b, const loop::Value& x, const loop::Value& y) {
  const int half = x.type.lanes / 2;
  if (half == 4) return b.call("llvm.x86.sse2.pmadd.wd", {x, y}, loop::Type{DType::I32, half});
  const loop::Value low = pmaddwd(b, b.extract(x, 0, half), b.extract(y, 0, half));
  const loop::Value high = pmaddwd(b, b.extract(x, half, half), b.extract(y, half, half));
  return b.join_lanes(low, high);
}

void i16_step(loop::Builder& b, const cpu::KStep& step) {
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    const loop::Value pair = b.bitcast(b.load(b.offset(row, step.k), 2), DType::I32);
    const loop::Value x = b.bitcast(b.broadcast(pair, step.lanes), DType::I16);
    for (const loop::Value& column : step.columns) {
      const loop::Value sum = b.get(*accumulator);
      b.set(*accumulator++, b.apply(Op::Add, {sum, pmaddwd(b, x, column)}));
    }
  }
}

const cpu::MicrokernelType i16_microkernel{
    .a = DType::I16, .b = DType::I16, .accumulator = DType::I32, .kr = 2, .step = i16_step};

class NewMicrokernel : public OnCpu {
 public:
  NewMicrokernel() {
    types_.insert(types_.end(), {&cpu::i8_microkernel, &i16_microkernel, &f64_microkernel});
  }
  ~NewMicrokernel() override { types_.resize(types_.size() - 3); }

 private:
  std::vector<const cpu::MicrokernelType*>& types_ = cpu::microkernel_types();
};

const Options exact{.kernel = "integer_gemm", .tolerance = 0, .l2_bytes = 4096};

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

TEST_F(NewMicrokernel, CallsAnIntrinsic) {
  if (find_cpu("cpu")->architecture != "x86_64") GTEST_SKIP();
  check_static(dense(DType::I16, 150, 19), {{13}}, exact);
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
