// Replaces the program's operator new, to count its calls.
#include <atomic>
#include <cstdlib>
#include <new>

#include "runtime/programs.h"
#include "trivet/generator.hpp"

namespace {

std::atomic<int> allocations = 0;

}  // namespace

void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes) { return operator new(bytes, std::align_val_t{16}); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace trivet::test {
namespace {

template <class Action>
int count_allocations(const Action& action) {
  const int before = allocations;
  action();
  return allocations - before;
}

TEST(Allocation, AWarmRunAllocatesOnlyItsOutputs) {
  const UseThreads use(2);
  const Model model = lookup_program().model();
  const std::vector<Tensor> small = model.sample_inputs({{"n", 10}});
  const std::vector<Tensor> large = model.sample_inputs({{"n", 1000}});
  const int for_outputs = count_allocations([] {
    std::vector<Tensor> outputs;
    outputs.push_back(Tensor(DType::F32, {10}));
  });
  EXPECT_GT(count_allocations([&] { model.run(small); }), for_outputs);
  model.run(large);
  EXPECT_EQ(count_allocations([&] { model.run(small); }), for_outputs);
  EXPECT_EQ(count_allocations([&] { model.run(large); }), for_outputs);
}

void expect_steps_to_allocate_nothing(const char* path, bool speculate) {
  const UseThreads use(2);
  const Generator generator(load(path));
  const Sampling sampled{.temperature = 1, .top_k = 20, .top_p = 0.9, .repetition_penalty = 1.1};
  for (Sampling sampling : {Sampling(), sampled}) {
    sampling.ignore_eos = true;
    sampling.speculate = speculate;
    Generation text = generator.start(std::vector<int64_t>(300, 7), sampling);
    // A run with another number of tokens than the last has inputs of other shapes.
    int64_t last_tokens = 0;
    for (int step = 0; step < 100; ++step) {
      const int64_t before = generator.totals().tokens;
      const int count = count_allocations([&] { text.next(); });
      const int64_t tokens = generator.totals().tokens - before;
      if (step >= 2 && (tokens == 0 || tokens == last_tokens)) {
        EXPECT_EQ(count, 0);
      }
      if (tokens > 0) last_tokens = tokens;
    }
  }
}

TEST(Allocation, AStepOfGeneratingAllocatesNothing) {
  expect_steps_to_allocate_nothing(FIXTURES "/format2/decoder.trivet", true);
  for (const bool speculate : {false, true})
    expect_steps_to_allocate_nothing(FIXTURES "/format2/paged_decoder.trivet", speculate);
}

}  // namespace
}  // namespace trivet::test
