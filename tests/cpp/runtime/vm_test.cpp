#include <random>

#include "format/verify.h"
#include "programs.h"
#include "runtime/exec/memory_pool.h"

namespace trivet::test {
namespace {

using runtime::MemoryPool;

TEST(MemoryPool, NeverHandsOutMemoryThatIsInUse) {
  MemoryPool pool;
  std::mt19937 random(1);
  std::vector<MemoryPool::Piece> held;
  for (int i = 0; i < 5000; ++i) {
    if (held.size() > random() % 40) {
      std::swap(held[random() % held.size()], held.back());
      pool.give_back(held.back());
      held.pop_back();
      continue;
    }
    const auto bytes = static_cast<int64_t>(random() % 100'000);
    const MemoryPool::Piece piece = pool.take(bytes);
    ASSERT_GE(piece.bytes, bytes);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(piece.memory) % cache_line, 0);
    for (const MemoryPool::Piece& other : held) {
      ASSERT_TRUE(piece.memory >= other.memory + other.bytes ||
                  other.memory >= piece.memory + piece.bytes);
    }
    held.push_back(piece);
  }
}

TEST(MemoryPool, JoinsNeighboursThatAreGivenBack) {
  MemoryPool pool;
  const std::array pieces{pool.take(640), pool.take(640), pool.take(640), pool.take(640)};
  for (const int i : {0, 2, 1}) pool.give_back(pieces.at(i));
  EXPECT_EQ(pool.take(1920).memory, pieces[0].memory);
  EXPECT_EQ(pool.peak_bytes(), 2560);
}

TEST(MemoryPool, BecomesOneChunkForTheNextRun) {
  MemoryPool pool;
  for (int i = 0; i < 5; ++i) pool.take(1 << 20);
  pool.reset();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(pool.take(1 << 20).chunk, 0);
}

/// A loop that allocates a temporary, and releases it or not.
Program loop_program(bool releases) {
  ProgramBuilder b;
  const DimRegister one = b.constant(1);
  b.program.instructions.emplace_back(Branch{one, 0, "a loop"});
  const BufferRegister temporary = b.temporary(one);
  if (releases) b.release(temporary);
  b.program.instructions.emplace_back(Jump{0});
  std::get<Branch>(b.program.instructions[0]).target = b.program.instructions.size();
  return b.program;
}

TEST(Verifier, FollowsBuffersThroughJumps) {
  trivet::verify(loop_program(true), 0);
  EXPECT_ERROR(trivet::verify(loop_program(false), 0), ModelError, "different buffers alive");
  Program astray = loop_program(true);
  std::get<Branch>(astray.instructions[0]).target = 1000;
  EXPECT_ERROR(trivet::verify(astray, 0), ModelError, "there is no instruction 1000");
}

}  // namespace
}  // namespace trivet::test
