#include "backend/cuda/kernels/threads.h"

#include <algorithm>

namespace trivet::cuda {

int lanes_for(const KernelBuilder& b, const Dim& length) {
  const auto is_narrow = [](Value x) { return size_of(x.dtype()) <= 2; };
  int lanes = is_narrow(b.result()) || std::ranges::any_of(b.group().inputs, is_narrow) ? 8 : 4;
  while (length % lanes != 0) lanes /= 2;
  return lanes;
}

void spread_evenly(KernelBuilder& b, const Gpu& gpu, const Dim& blocks) {
  if (!blocks.is_constant()) return;
  const int64_t share = ceil_div(blocks.value(), gpu.multiprocessors);
  b.claim_shared(round_up(gpu.shared_bytes / (share + 1), block_reserve));
}

Dim for_threads(KernelBuilder& b, const Dim& count, const loop::Builder::LoopBody& body) {
  Dim blocks = ceil_div(count, small_block);
  const Dim item = b.task(blocks) * small_block + b.thread(small_block);
  b.when_holds(count - 1 - item, [&] { body(b.let(item, count)); });
  return blocks;
}

void for_strided(KernelBuilder& b, const Dim& first, int step, const Dim& count,
                 const loop::Builder::LoopBody& body) {
  const Dim most = ceil_div(count, step);
  b.loop(0, ceil_div(count - first, step), most,
         [&](const Dim& i) { body(b.let(first + i * step, count)); });
}

}  // namespace trivet::cuda
