// The layouts are those of the PTX manual: "Matrix Fragments for mma.m16n8k16 with floating point
// type", and "Warp-level matrix load instruction: ldmatrix".
#include "emulator/intrinsics.h"

#include <bit>
#include <cstring>

#include "emulator/block.h"
#include "support/half.h"

namespace trivet::emulator {
namespace {

void expect_aligned(const void* address, int bytes) {
  Block::current().expect(reinterpret_cast<uintptr_t>(address) % bytes == 0,
                          "an access is not aligned to its size");
}

void expect_shared(const void* address, int bytes) {
  expect_aligned(address, bytes);
  Block& block = Block::current();
  block.expect(block.is_shared(address, bytes), "an address is not in shared memory");
}

float upcast_f16(unsigned short bits) { return static_cast<float>(std::bit_cast<Float16>(bits)); }
unsigned short downcast_f16(float x) { return std::bit_cast<unsigned short>(Float16(x)); }

unsigned long long shuffle_xor(unsigned long long x, int mask) {
  Block& block = Block::current();
  return block.meet({.word = x}).at(block.lane() ^ mask).word;
}

/// Four neighbouring threads get one row of a matrix, two elements each; or else one column.
void load_matrices(const void* row, int count, bool transposed, unsigned* matrices) {
  Block& block = Block::current();
  Offer offer{.row = {}};
  if (block.lane() < 8 * count) {
    expect_shared(row, sizeof offer.row);
    std::memcpy(offer.row.data(), row, sizeof offer.row);
  }
  const Offers& offers = block.meet(offer);
  const int line = block.lane() / 4;
  const int first = 2 * (block.lane() % 4);
  for (int m = 0; m < count; ++m) {
    const auto element = [&](int i) -> unsigned {
      return transposed ? offers[8 * m + i].row[line] : offers[8 * m + line].row[i];
    };
    matrices[m] = element(first) | element(first + 1) << 16;
  }
}

/// A thread's fragments are a0 to a7, then b0 to b3. Thread 4g + t has, for i = 0 and 1, and with
/// k = 2t + i: A[g][k], A[g+8][k], A[g][k+8] and A[g+8][k+8] as a(i), a(2+i), a(4+i) and a(6+i);
/// B[k][g] and B[k+8][g] as b(i) and b(2+i); and C[g][k] and C[g+8][k] as c(i) and c(2+i).
void multiply(bool bfloat, const unsigned* a, const unsigned* b, float* c) {
  Block& block = Block::current();
  Offer offer{.fragments = {}};
  for (int i = 0; i < 12; ++i) {
    const auto bits =
        static_cast<unsigned short>((i < 8 ? a[i / 2] : b[i / 2 - 4]) >> 16 * (i % 2));
    offer.fragments[i] = bfloat ? std::bit_cast<float>(unsigned{bits} << 16) : upcast_f16(bits);
  }
  const Offers& offers = block.meet(offer);
  for (int i = 0; i < 4; ++i) {
    const int row = block.lane() / 4 + 8 * (i / 2);
    const int column = 2 * (block.lane() % 4) + i % 2;
    double sum = c[i];
    for (int k = 0; k < 16; ++k) {
      const float left =
          offers[4 * (row % 8) + k % 8 / 2].fragments[4 * (k / 8) + 2 * (row / 8) + k % 2];
      const float right = offers[4 * column + k % 8 / 2].fragments[8 + 2 * (k / 8) + k % 2];
      sum += double{left} * right;
    }
    c[i] = static_cast<float>(sum);
  }
}

/// The copy spoils its destination at once, and arrives as late as it may.
void start_copy(void* to, const void* from, int bytes) {
  expect_shared(to, bytes);
  expect_aligned(from, bytes);
  std::memset(to, 0xFF, bytes);
  Thread& thread = Block::current().thread();
  thread.copies.push_back({to, from, bytes, thread.groups});
}

void await_copies(int pending) {
  Thread& thread = Block::current().thread();
  const auto is_due = [&](const Copy& copy) { return copy.group < thread.groups - pending; };
  for (const Copy& copy : thread.copies) {
    if (!is_due(copy)) break;
    if (copy.from != nullptr) {
      std::memcpy(copy.to, copy.from, copy.bytes);
    } else {
      std::memset(copy.to, 0, copy.bytes);
    }
  }
  std::erase_if(thread.copies, is_due);
}

}  // namespace

Machine intrinsics() {
  return {.barrier = [] { Block::current().barrier(); },
          .shuffle_xor = shuffle_xor,
          .load_matrices = load_matrices,
          .multiply = multiply,
          .start_copy = start_copy,
          .commit_copies = [] { ++Block::current().thread().groups; },
          .await_copies = await_copies,
          .await_earlier_kernels = [] { Block::current().thread().has_awaited_kernels = true; },
          .expect_aligned = expect_aligned,
          .upcast_f16 = upcast_f16,
          .downcast_f16 = downcast_f16};
}

}  // namespace trivet::emulator
