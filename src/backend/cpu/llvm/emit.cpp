#include "backend/cpu/llvm/emit.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <array>
#include <cstddef>
#include <numeric>

#include "backend/cpu/llvm/dot_products.h"
#include "backend/cpu/llvm/operations.h"
#include "format/kernel_abi.h"

namespace trivet::cpu {
namespace {

using loop::Opcode;
using loop::Stmt;

class Emitter {
 public:
  Emitter(const loop::Kernel& kernel, llvm::Function* function, const Cpu& target)
      : target_(target),
        machine_(VectorUnit::of(target)),
        function_(function),
        b_(function->getContext()),
        values_(kernel.value_count) {}

  void emit_body(const loop::Kernel& kernel) {
    b_.SetInsertPoint(new_block());
    if (!kernel.flushes_denormals) keep_denormals();
    emit(kernel.body);
    b_.CreateRet(b_.getInt32(0));
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(b_.getContext(), "", function_); }
  llvm::Type* type(const loop::Type& t) { return llvm_type(b_.getContext(), t); }
  llvm::Type* stored_type(const loop::Type& t) {
    return type({t.element == DType::Bool ? DType::U8 : t.element, t.lanes});
  }
  llvm::Value* arg(const Stmt& stmt, size_t i) { return values_[stmt.args[i].id]; }

  llvm::Value* field(llvm::Type* type, llvm::Value* record, size_t offset) {
    return b_.CreateLoad(type, b_.CreateConstGEP1_64(b_.getInt8Ty(), record, offset));
  }
  llvm::Value* pointer_argument(size_t offset) {
    return field(b_.getPtrTy(), function_->getArg(0), offset);
  }
  llvm::Value* integer_argument(size_t offset) {
    return field(b_.getInt64Ty(), function_->getArg(0), offset);
  }

  /// Sets IEEE's own mode. A kernel is called in one that flushes, and its caller restores that.
  void keep_denormals() {
    if (target_.architecture == "aarch64") {
      b_.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, {b_.getInt64(0)});
      return;
    }
    constexpr uint32_t all_exceptions_masked = 0x1F80;
    llvm::Value* mode = variable({DType::U32});
    b_.CreateStore(b_.getInt32(all_exceptions_masked), mode);
    b_.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {mode});
  }

  void emit(const loop::Block& block) {
    for (const Stmt& stmt : block) {
      llvm::Value* result = emit(stmt);
      if (stmt.result) values_[stmt.result.id] = result;
    }
  }

  llvm::Value* emit(const Stmt& stmt) {
    const loop::Type& result = stmt.result.type;
    switch (stmt.opcode) {
      case Opcode::Buffer:
        return field(b_.getPtrTy(), pointer_argument(offsetof(KernelArgs, buffers)),
                     8 * stmt.number);
      case Opcode::Size:
        return field(b_.getInt64Ty(), pointer_argument(offsetof(KernelArgs, sizes)),
                     8 * stmt.number);
      case Opcode::FirstTask: return integer_argument(offsetof(KernelArgs, first_task));
      case Opcode::TaskCount: return integer_argument(offsetof(KernelArgs, task_count));
      case Opcode::PreviousTask: return integer_argument(offsetof(KernelArgs, previous_task));
      case Opcode::Scratch: return pointer_argument(offsetof(KernelArgs, scratch));
      case Opcode::NextWeights: return pointer_argument(offsetof(KernelArgs, next_weights));
      case Opcode::Constant: return emit_constant(type(result), stmt.constant);
      case Opcode::LaneIndex: return b_.CreateStepVector(type(result));
      case Opcode::Apply: return apply(stmt);
      case Opcode::MulAdd: return mul_add(stmt);
      case Opcode::Dot: return emit_dot(b_, stmt, args_of(stmt), target_);
      case Opcode::LookUp: return look_up(arg(stmt, 0), arg(stmt, 1), result.lanes);
      case Opcode::Convert:
        return emit_conversion(b_, arg(stmt, 0), stmt.args[0].type.element, result, target_);
      case Opcode::Bitcast: return b_.CreateBitCast(arg(stmt, 0), type(result));
      case Opcode::Broadcast: return b_.CreateVectorSplat(result.lanes, arg(stmt, 0));
      case Opcode::Extract: return extract(stmt);
      case Opcode::Insert: return b_.CreateInsertElement(arg(stmt, 0), arg(stmt, 1), stmt.number);
      case Opcode::Join: return b_.CreateShuffleVector(arg(stmt, 0), arg(stmt, 1), lanes_of(stmt));
      case Opcode::EvenBlocks: return alternate_blocks(stmt, 0);
      case Opcode::OddBlocks: return alternate_blocks(stmt, 1);
      case Opcode::Any: return b_.CreateOrReduce(arg(stmt, 0));
      case Opcode::Offset:
        return b_.CreateGEP(stored_type(result.with_lanes(1)), arg(stmt, 0), arg(stmt, 1));
      case Opcode::Load: return load(stmt);
      case Opcode::Store: return store(stmt);
      case Opcode::Raise: raise(stmt); break;
      case Opcode::Prefetch: return prefetch(arg(stmt, 0), 2);
      case Opcode::Stream: return prefetch(arg(stmt, 0), target_.streaming_cache);
      case Opcode::Settle: settle(stmt); break;
      case Opcode::Comment: break;
      case Opcode::Variable: return variable(result);
      case Opcode::Get: return b_.CreateLoad(type(result), arg(stmt, 0));
      case Opcode::Set: return b_.CreateStore(arg(stmt, 1), arg(stmt, 0));
      case Opcode::For: emit_for(stmt); break;
      case Opcode::If: emit_if(stmt); break;
      case Opcode::Fail: emit_fail(stmt); break;
      case Opcode::Call: return call(stmt);
      case Opcode::Thread:
      case Opcode::Shared: bug("a CPU kernel uses what only a GPU has");
    }
    return nullptr;
  }

  llvm::SmallVector<llvm::Value*> args_of(const Stmt& stmt) const {
    llvm::SmallVector<llvm::Value*> args;
    for (const loop::Value& value : stmt.args) args.push_back(values_[value.id]);
    return args;
  }

  llvm::Value* apply(const Stmt& stmt) {
    return emit_operation(b_, stmt.op, stmt.args.back().type.element, args_of(stmt));
  }

  llvm::Value* call(const Stmt& stmt) {
    const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(stmt.text);
    invariant(id != llvm::Intrinsic::not_intrinsic, "a kernel calls what is no intrinsic of LLVM");
    return b_.CreateIntrinsic(stmt.result ? type(stmt.result.type) : b_.getVoidTy(), id,
                              args_of(stmt));
  }

  llvm::Value* mul_add(const Stmt& stmt) {
    if (!is_float(stmt.result.type.element))
      return b_.CreateAdd(b_.CreateMul(arg(stmt, 0), arg(stmt, 1)), arg(stmt, 2));
    if (stmt.number == 1 && !machine_.has_fma) {
      const auto wide = [&](size_t i) {
        return b_.CreateFPExt(arg(stmt, i), type({DType::F64, stmt.result.type.lanes}));
      };
      llvm::Value* product = b_.CreateFMul(wide(0), wide(1));
      return b_.CreateFPTrunc(b_.CreateFAdd(product, wide(2)), type(stmt.result.type));
    }
    return b_.CreateIntrinsic(type(stmt.result.type), llvm::Intrinsic::fmuladd,
                              {arg(stmt, 0), arg(stmt, 1), arg(stmt, 2)});
  }

  /// x86 wants the table in each 16 bytes of a register.
  llvm::Value* look_up(llvm::Value* table, llvm::Value* codes, int lanes) {
    namespace id = llvm::Intrinsic;
    constexpr std::array pshufb{id::x86_ssse3_pshuf_b_128, id::x86_avx2_pshuf_b,
                                id::x86_avx512_pshuf_b_512};
    const int width = std::min(lanes, machine_.bytes);
    llvm::SmallVector<int> repeated;
    for (int i = 0; i < width; ++i) repeated.push_back(i % 16);
    table = b_.CreateShuffleVector(table, repeated);
    const id::ID instruction =
        target_.architecture == "aarch64" ? id::ID{id::aarch64_neon_tbl1} : pshufb.at(width / 32);
    llvm::SmallVector<llvm::Value*> parts;
    for (int first = 0; first < lanes; first += width) {
      llvm::Value* own = b_.CreateShuffleVector(codes, llvm::createSequentialMask(first, width, 0));
      parts.push_back(b_.CreateIntrinsic(own->getType(), instruction, {table, own}));
    }
    return parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b_, parts);
  }

  llvm::Value* extract(const Stmt& stmt) {
    if (stmt.result.type.lanes == 1) return b_.CreateExtractElement(arg(stmt, 0), stmt.number);
    return b_.CreateShuffleVector(arg(stmt, 0), lanes_of(stmt));
  }

  /// As many lanes as the result has, from `number` on.
  static llvm::SmallVector<int> lanes_of(const Stmt& stmt) {
    llvm::SmallVector<int> lanes(stmt.result.type.lanes);
    std::iota(lanes.begin(), lanes.end(), static_cast<int>(stmt.number));
    return lanes;
  }

  llvm::Value* alternate_blocks(const Stmt& stmt, int parity) {
    const int count = stmt.result.type.lanes;
    const auto size = static_cast<int>(stmt.number);
    llvm::SmallVector<int> lanes;
    for (int i = 0; i < count; ++i)
      lanes.push_back(((i & size) == 0 ? i : i - size + count) + parity * size);
    return b_.CreateShuffleVector(arg(stmt, 0), arg(stmt, 1), lanes);
  }

  llvm::Value* load(const Stmt& stmt) {
    const loop::Type& result = stmt.result.type;
    llvm::Type* stored = stored_type(result);
    const llvm::Align align(size_of(result.element));
    llvm::Value* mask = stmt.args.size() > 1 ? arg(stmt, 1) : nullptr;
    llvm::Value* zero = llvm::Constant::getNullValue(stored);
    llvm::Value* value = nullptr;
    if (stmt.args[0].type.lanes > 1) {
      value = b_.CreateMaskedGather(stored, arg(stmt, 0), align, mask, zero);
    } else if (mask != nullptr) {
      value = b_.CreateMaskedLoad(stored, arg(stmt, 0), align, mask, zero);
    } else {
      value = b_.CreateAlignedLoad(stored, arg(stmt, 0), align);
    }
    return result.element == DType::Bool ? b_.CreateICmpNE(value, zero) : value;
  }

  llvm::Value* store(const Stmt& stmt) {
    const loop::Type& data = stmt.args[1].type;
    llvm::Value* value =
        data.element == DType::Bool ? b_.CreateZExt(arg(stmt, 1), stored_type(data)) : arg(stmt, 1);
    const llvm::Align align(size_of(data.element));
    llvm::Value* mask = stmt.args.size() > 2 ? arg(stmt, 2) : nullptr;
    if (stmt.args[0].type.lanes > 1)
      return b_.CreateMaskedScatter(value, arg(stmt, 0), align, mask);
    if (mask != nullptr) return b_.CreateMaskedStore(value, arg(stmt, 0), align, mask);
    return b_.CreateAlignedStore(value, arg(stmt, 0), align);
  }

  /// It looks first, since a write takes the cache line from the other cores.
  void raise(const Stmt& stmt) {
    const loop::Type& integer = stmt.args[1].type;
    const llvm::Align align(size_of(integer.element));
    llvm::LoadInst* old = b_.CreateAlignedLoad(type(integer), arg(stmt, 0), align);
    old->setAtomic(llvm::AtomicOrdering::Monotonic);
    llvm::BasicBlock* greater = new_block();
    llvm::BasicBlock* after = new_block();
    b_.CreateCondBr(emit_operation(b_, Op::Less, integer.element, {old, arg(stmt, 1)}), greater,
                    after);
    b_.SetInsertPoint(greater);
    b_.CreateAtomicRMW(
        is_signed(integer.element) ? llvm::AtomicRMWInst::Max : llvm::AtomicRMWInst::UMax,
        arg(stmt, 0), arg(stmt, 1), align, llvm::AtomicOrdering::Monotonic);
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  llvm::Value* prefetch(llvm::Value* address, int cache) {
    // For reading, as data. LLVM's locality is 3 for the first level.
    return b_.CreateIntrinsic(b_.getVoidTy(), llvm::Intrinsic::prefetch,
                              {address, b_.getInt32(0), b_.getInt32(4 - cache), b_.getInt32(1)});
  }

  /// An empty piece of assembly that takes the vectors, and might touch any memory.
  void settle(const Stmt& stmt) {
    if (stmt.args.empty()) return vacate_registers();
    // Another target's schedule may not fit.
    if (stmt.args[0].type.bytes() > machine_.bytes || std::ssize(stmt.args) > machine_.registers)
      return;
    llvm::SmallVector<llvm::Value*> vectors;
    llvm::SmallVector<llvm::Type*> types;
    std::string constraints;
    for (const loop::Value& vector : stmt.args) {
      vectors.push_back(values_[vector.id]);
      types.push_back(type(vector.type));
      constraints += target_.architecture == "aarch64" ? "w," : "v,";
    }
    llvm::FunctionType* signature = llvm::FunctionType::get(b_.getVoidTy(), types, false);
    b_.CreateCall(llvm::InlineAsm::get(signature, "", constraints + "~{memory}", true), vectors);
  }

  /// One that claims to overwrite every vector register.
  void vacate_registers() {
    const bool is_arm = target_.architecture == "aarch64";
    std::string clobbers = "~{memory}";
    for (int i = 0; i < machine_.registers; ++i)
      clobbers += fmt::format(",~{{{}{}}}", is_arm ? "q" : "xmm", i);
    b_.CreateCall(
        llvm::InlineAsm::get(llvm::FunctionType::get(b_.getVoidTy(), false), "", clobbers, true));
  }

  llvm::Value* variable(const loop::Type& held) {
    llvm::BasicBlock& entry = function_->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type(held));
  }

  /// The test is at the bottom, as the code generator wants it.
  void emit_for(const Stmt& stmt) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* body = new_block();
    llvm::BasicBlock* after = llvm::BasicBlock::Create(b_.getContext());
    b_.CreateCondBr(b_.CreateICmpSLT(arg(stmt, 0), arg(stmt, 1)), body, after);
    b_.SetInsertPoint(body);
    llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2);
    counter->addIncoming(arg(stmt, 0), before);
    values_[stmt.result.id] = counter;
    emit(stmt.body);
    llvm::Value* next = b_.CreateNSWAdd(counter, b_.getInt64(stmt.number));
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpNE(next, arg(stmt, 1)), body, after);
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  void emit_if(const Stmt& stmt) {
    llvm::BasicBlock* then = new_block();
    llvm::BasicBlock* otherwise = llvm::BasicBlock::Create(b_.getContext());
    llvm::BasicBlock* after = llvm::BasicBlock::Create(b_.getContext());
    b_.CreateCondBr(arg(stmt, 0), then, otherwise);
    b_.SetInsertPoint(then);
    emit(stmt.body);
    b_.CreateBr(after);
    otherwise->insertInto(function_);
    b_.SetInsertPoint(otherwise);
    emit(stmt.otherwise);
    b_.CreateBr(after);
    after->insertInto(function_);
    b_.SetInsertPoint(after);
  }

  void emit_fail(const Stmt& stmt) {
    llvm::Value* fault = pointer_argument(offsetof(KernelArgs, fault));
    b_.CreateStore(arg(stmt, 0),
                   b_.CreateConstGEP1_64(b_.getInt8Ty(), fault, offsetof(IndexFault, index)));
    b_.CreateStore(arg(stmt, 1),
                   b_.CreateConstGEP1_64(b_.getInt8Ty(), fault, offsetof(IndexFault, extent)));
    b_.CreateRet(b_.getInt32(stmt.number));
    b_.SetInsertPoint(new_block());  // For whatever follows, which is never reached.
  }

  const Cpu& target_;
  VectorUnit machine_;  ///< With the registers that the instructions really have.
  llvm::Function* function_;
  llvm::IRBuilder<> b_;
  std::vector<llvm::Value*> values_;
};

}  // namespace

llvm::Function* emit_function(const loop::Kernel& kernel, llvm::Module& module, const Cpu& target) {
  llvm::LLVMContext& context = module.getContext();
  auto* type = llvm::FunctionType::get(llvm::Type::getInt32Ty(context),
                                       {llvm::PointerType::getUnqual(context)}, false);
  auto* function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, kernel.name, module);
  function->setDoesNotThrow();
  Emitter(kernel, function, target).emit_body(kernel);
  return function;
}

}  // namespace trivet::cpu
