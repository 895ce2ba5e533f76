#include "runtime/programs.h"

#include "platform/cpu.h"
#include "platform/file.h"
#include "runtime/model.h"

namespace trivet::test {
namespace {

BufferRegister add_buffer(Program& program, const Buffer& buffer) {
  program.buffers.push_back(buffer);
  return program.buffers.size() - 1;
}

}  // namespace

ProgramBuilder::ProgramBuilder(const std::vector<std::string>& symbols)
    : architecture(host_architecture()) {
  program.symbol_count = symbols.size();
  for (const std::string& name : symbols) program.sizes.push_back({0, name});
}

DimRegister ProgramBuilder::constant(int64_t value) {
  program.sizes.push_back({value});
  return program.sizes.size() - 1;
}

DimRegister ProgramBuilder::compute(DimOp op, DimRegister left, DimRegister right) {
  const DimRegister result = constant(0);
  program.instructions.emplace_back(ComputeDim{op, result, left, right});
  return result;
}

BufferRegister ProgramBuilder::input(const std::string& name, DType dtype,
                                     std::vector<DimRegister> shape) {
  const BufferRegister buffer = add_buffer(program, {Buffer::Kind::Input});
  program.inputs.push_back({name, dtype, std::move(shape), buffer});
  return buffer;
}

BufferRegister ProgramBuilder::weight(const std::vector<float>& values) {
  const int64_t offset = std::ssize(weights) * 4;
  weights.insert(weights.end(), values.begin(), values.end());
  return add_buffer(program, {Buffer::Kind::Weight, offset, std::ssize(values) * 4});
}

BufferRegister ProgramBuilder::temporary(DimRegister length) {
  const BufferRegister buffer = add_buffer(program, {Buffer::Kind::Temporary});
  const DimRegister bytes = compute(DimOp::Mul, length, constant(4));
  program.instructions.emplace_back(Allocate{buffer, bytes});
  return buffer;
}

BufferRegister ProgramBuilder::output(const std::string& name, DimRegister length) {
  const BufferRegister buffer = temporary(length);
  program.buffers[buffer].kind = Buffer::Kind::Output;
  program.outputs.push_back({name, DType::F32, {length}, buffer});
  return buffer;
}

void ProgramBuilder::release(BufferRegister buffer) {
  program.instructions.emplace_back(Release{buffer});
}

Launch& ProgramBuilder::launch(const std::string& kernel, std::vector<BufferRegister> buffers,
                               DimRegister tasks) {
  program.kernels.push_back(kernel);
  const Launch launch{.kernel = static_cast<uint32_t>(program.kernels.size() - 1),
                      .buffers = std::move(buffers),
                      .tasks = tasks,
                      .scratch_bytes = constant(4),
                      .flops = compute(DimOp::Mul, tasks, constant(1'000'000)),
                      .bytes = constant(0)};
  return std::get<Launch>(program.instructions.emplace_back(launch));
}

SharedBytes ProgramBuilder::artifact() const {
  const auto bytes = std::as_bytes(std::span(weights));
  const Variant variant{"cpu:test", architecture, features, program};
  return build_artifact({{variant, map_file(SAMPLE_KERNELS).bytes, std::ssize(bytes)}},
                        [&](std::byte* section) { std::ranges::copy(bytes, section); });
}

Model ProgramBuilder::model(Executor executor) const {
  return open_artifact(artifact(), {executor});
}

ProgramBuilder lookup_program() {
  ProgramBuilder b({"n"});
  const DimRegister n = 0;
  const BufferRegister x = b.input("x", DType::F32, {n});
  const BufferRegister ids = b.input("ids", DType::I64, {n});
  b.program.inputs.back().index_limit = 3;
  b.program.frozen_inputs = {"table"};
  b.program.operators = {{"Add", 4}, {"Gather", 1}};

  const DimRegister limit = b.constant(1000);
  const DimRegister room = b.compute(DimOp::Add, limit, b.compute(DimOp::Mul, n, b.constant(-1)));
  b.program.instructions.emplace_back(
      CheckDim{room, "node \"pos\" (Slice)", "{} is longer than {}", {n, limit}});

  BufferRegister scaled = x;
  for (int i = 0; i < 3; ++i) {
    const BufferRegister doubled = b.temporary(n);
    b.launch("add", {doubled, scaled, scaled}, n);
    if (scaled != x) b.release(scaled);
    scaled = doubled;
  }
  const BufferRegister rows = b.temporary(n);
  const DimRegister table_length = b.constant(3);
  Launch& gather = b.launch("gather", {rows, ids, b.weight({10, 20, 30})}, n);
  gather.sizes = {table_length};
  gather.sources = gather.checks = {"node \"emb\" (Gather)"};
  b.launch("add", {b.output("y", n), scaled, rows}, n);
  b.release(scaled);
  b.release(rows);
  return b;
}

std::vector<float> floats_in(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

}  // namespace trivet::test
