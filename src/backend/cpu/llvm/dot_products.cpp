#include "backend/cpu/llvm/dot_products.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <bit>

#include "backend/cpu/llvm/operations.h"

namespace trivet::cpu {
namespace {

using Builder = llvm::IRBuilder<>;
namespace intrinsic = llvm::Intrinsic;

/// An instruction for vectors of 16, 32 and 64 bytes.
using ByWidth = std::array<intrinsic::ID, 3>;

constexpr ByWidth vpdpbusd{intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                           intrinsic::x86_avx512_vpdpbusd_512};
constexpr ByWidth vpdpwssd{intrinsic::x86_avx512_vpdpwssd_128, intrinsic::x86_avx512_vpdpwssd_256,
                           intrinsic::x86_avx512_vpdpwssd_512};
constexpr ByWidth vdpbf16ps{intrinsic::x86_avx512bf16_dpbf16ps_128,
                            intrinsic::x86_avx512bf16_dpbf16ps_256,
                            intrinsic::x86_avx512bf16_dpbf16ps_512};
constexpr ByWidth pmaddubsw{intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                            intrinsic::x86_avx512_pmaddubs_w_512};
constexpr ByWidth pmaddwd{intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                          intrinsic::x86_avx512_pmaddw_d_512};

/// Null where x86 has no instruction for it.
llvm::Value* on_x86(Builder& b, const loop::Stmt& dot, llvm::ArrayRef<llvm::Value*> args,
                    const Cpu& target) {
  const size_t width = std::countr_zero(static_cast<unsigned>(dot.result.type.bytes() / 16));
  const auto add_pairs = [&](const ByWidth& instruction) {
    return b.CreateAdd(args[0], b.CreateIntrinsic(instruction.at(width), {args[1], args[2]}));
  };
  const std::pair types(dot.args[1].type.element, dot.args[2].type.element);
  const bool has_vnni = target.has("avx512vnni") || target.has("avxvnni");
  if (types == std::pair(DType::I16, DType::I16))
    return has_vnni ? b.CreateIntrinsic(vpdpwssd.at(width), args) : add_pairs(pmaddwd);
  if (types == std::pair(DType::BF16, DType::BF16) && target.has("avx512bf16")) {
    llvm::Type* pairs = llvm::FixedVectorType::get(b.getBFloatTy(), dot.args[1].type.lanes);
    llvm::Value* left = b.CreateBitCast(args[1], pairs);
    return b.CreateIntrinsic(vdpbf16ps.at(width), {args[0], left, b.CreateBitCast(args[2], pairs)});
  }
  if (types != std::pair(DType::U8, DType::I8)) return nullptr;
  if (dot.result.type.element == DType::I16) return add_pairs(pmaddubsw);
  return has_vnni ? b.CreateIntrinsic(vpdpbusd.at(width), args) : nullptr;
}

llvm::Value* on_arm(Builder& b, const loop::Stmt& dot, llvm::ArrayRef<llvm::Value*> args,
                    const Cpu& target) {
  const bool are_signed_bytes =
      dot.args[1].type.element == DType::I8 && dot.args[2].type.element == DType::I8;
  if (!are_signed_bytes || !target.has("dotprod")) return nullptr;
  return b.CreateIntrinsic(args[0]->getType(), intrinsic::aarch64_neon_sdot, args);
}

llvm::Value* in_plain_operations(Builder& b, const loop::Stmt& dot,
                                 llvm::ArrayRef<llvm::Value*> args, const Cpu& target) {
  const DType type = dot.result.type.element;
  const int lanes = dot.result.type.lanes;
  const int group = dot.args[1].type.lanes / lanes;
  const auto widened = [&](size_t i) {
    return emit_conversion(b, args[i], dot.args[i].type.element, {type, lanes * group}, target);
  };
  llvm::Value* products = emit_operation(b, Op::Mul, type, {widened(1), widened(2)});
  llvm::Value* sum = args[0];
  for (int member = 0; member < group; ++member) {
    llvm::SmallVector<int> places;
    for (int lane = 0; lane < lanes; ++lane) places.push_back(lane * group + member);
    sum = emit_operation(b, Op::Add, type, {sum, b.CreateShuffleVector(products, places)});
  }
  return sum;
}

}  // namespace

llvm::Value* emit_dot(Builder& b, const loop::Stmt& dot, llvm::ArrayRef<llvm::Value*> args,
                      const Cpu& target) {
  // A schedule that is tested here may be for wider registers.
  const int64_t bytes = dot.result.type.bytes();
  const bool is_register =
      bytes >= 16 && bytes <= VectorUnit::of(target).bytes && dot.args[1].type.bytes() == bytes;
  const auto native = target.architecture == "aarch64" ? on_arm : on_x86;
  llvm::Value* sum = is_register ? native(b, dot, args, target) : nullptr;
  return sum != nullptr ? sum : in_plain_operations(b, dot, args, target);
}

}  // namespace trivet::cpu
