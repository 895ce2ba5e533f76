// The records of an artifact, which docs/reference/artifact.md specifies. They are frozen: files
// that were saved with them must open in every later release. The structs that the runtime works
// with are in format/program.h, and may change freely. Format 1 differs only in its table.
#pragma once

#include <array>

#include "format/program.h"
#include "format/wire.h"

namespace trivet::wire {

inline constexpr uint32_t version = 2;
inline constexpr int64_t weights_alignment = 4096;  ///< Of their section.
inline constexpr int64_t weight_alignment = 64;     ///< Of each one in it.

using Register = uint32_t;
using Registers = std::vector<Register>;
using Strings = std::vector<std::string>;

/// A position in one of the lists below.
using Code = uint8_t;
inline constexpr std::array dtypes{DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64,
                                   DType::U8,   DType::U16, DType::U32, DType::U64, DType::F32,
                                   DType::F64,  DType::F16, DType::BF16};
inline constexpr std::array operations{DimOp::Add, DimOp::Mul, DimOp::Div,
                                       DimOp::Mod, DimOp::Min, DimOp::Max};
inline constexpr std::array buffer_kinds{
    trivet::Buffer::Kind::Input, trivet::Buffer::Kind::Output, trivet::Buffer::Kind::Weight,
    trivet::Buffer::Kind::Temporary, trivet::Buffer::Kind::State};
inline constexpr std::array updates{Update::Replace, Update::Append, Update::Overwrite};

/// The tags of a variant's sections. An artifact that has state also requires that as a feature.
namespace tag {
inline constexpr std::string_view program = "program";
inline constexpr std::string_view code = "code";
inline constexpr std::string_view weights = "weights";
inline constexpr std::string_view state = "state";
}  // namespace tag

struct Section {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
  auto fields() { return std::tie(offset, bytes, checksum); }
};

struct Header {
  uint32_t version = 0;
  Section table;
  auto fields() { return std::tie(version, table); }
};

using Sections = std::map<std::string, Section>;

struct Variant {
  std::string entry;
  std::string target;
  std::string architecture;
  Strings features;
  Sections sections;  ///< By their tags. A reader skips those that it does not know.
  auto fields() { return std::tie(entry, target, architecture, features, sections); }
};

struct Table {
  Strings required;  ///< A reader refuses the file unless it knows all these features.
  std::vector<Variant> variants;
  Sections metadata;
  auto fields() { return std::tie(required, variants, metadata); }
};

struct ComputeDim {
  static constexpr uint8_t opcode = 0;
  Code op = 0;
  Register result = 0;
  Register left = 0;
  Register right = 0;
  auto fields() { return std::tie(op, result, left, right); }
};

struct CheckDim {
  static constexpr uint8_t opcode = 1;
  Register condition = 0;
  std::string source;
  std::string rule;
  Registers values;
  auto fields() { return std::tie(condition, source, rule, values); }
};

struct Allocate {
  static constexpr uint8_t opcode = 2;
  Register buffer = 0;
  Register bytes = 0;
  auto fields() { return std::tie(buffer, bytes); }
};

struct Release {
  static constexpr uint8_t opcode = 3;
  Register buffer = 0;
  auto fields() { return std::tie(buffer); }
};

struct Launch {
  static constexpr uint8_t opcode = 4;
  uint32_t kernel = 0;
  Registers buffers;
  Registers sizes;
  Register tasks = 0;
  Register scratch_bytes = 0;
  Register flops = 0;
  Register bytes = 0;
  Strings sources;
  Strings checks;
  auto fields() {
    return std::tie(kernel, buffers, sizes, tasks, scratch_bytes, flops, bytes, sources, checks);
  }
};

struct ReadDim {
  static constexpr uint8_t opcode = 5;
  Register result = 0;
  Register buffer = 0;
  Code dtype = 0;
  int64_t position = 0;
  std::string source;
  auto fields() { return std::tie(result, buffer, dtype, position, source); }
};

struct Branch {
  static constexpr uint8_t opcode = 6;
  Register condition = 0;
  uint32_t target = 0;
  std::string source;
  auto fields() { return std::tie(condition, target, source); }
};

struct Jump {
  static constexpr uint8_t opcode = 7;
  uint32_t target = 0;
  auto fields() { return std::tie(target); }
};

struct Share {
  static constexpr uint8_t opcode = 8;
  Register buffer = 0;
  Register from = 0;
  auto fields() { return std::tie(buffer, from); }
};

struct Append {
  static constexpr uint8_t opcode = 9;
  Register buffer = 0;
  Register from = 0;
  Register bytes = 0;
  auto fields() { return std::tie(buffer, from, bytes); }
};

using Instruction = std::variant<ComputeDim, CheckDim, Allocate, Release, Launch, ReadDim, Branch,
                                 Jump, Share, Append>;

struct Buffer {
  Code kind = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  Code dtype = 0;
  std::vector<int64_t> shape;
  auto fields() { return std::tie(kind, offset, bytes, dtype, shape); }
};

struct Port {
  std::string name;
  Code dtype = 0;
  Registers shape;
  Register buffer = 0;
  int64_t index_limit = 0;
  auto fields() { return std::tie(name, dtype, shape, buffer, index_limit); }
};

struct DimSlot {
  int64_t value = 0;
  std::string name;
  auto fields() { return std::tie(value, name); }
};

struct Program {
  uint32_t symbol_count = 0;
  std::vector<DimSlot> sizes;
  std::vector<Buffer> buffers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Strings kernels;
  std::vector<Instruction> instructions;
  Strings frozen_inputs;
  std::map<std::string, int64_t> operators;
  auto fields() {
    return std::tie(symbol_count, sizes, buffers, inputs, outputs, kernels, instructions,
                    frozen_inputs, operators);
  }
};

struct StateSlot {
  Code update = 0;
  Port now;
  Port next;
  Registers first_shape;
  Registers first;  ///< One buffer, or none.
  auto fields() { return std::tie(update, now, next, first_shape, first); }
};

struct CudaKernel {
  uint32_t threads = 0;
  uint32_t shared_bytes = 0;
  uint8_t starts_early = 0;
  std::string cubin;
  std::string ptx;
  auto fields() { return std::tie(threads, shared_bytes, starts_early, cubin, ptx); }
};

}  // namespace trivet::wire
