#include "runtime/sentence_blocks.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "format/text_models.h"
#include "platform/thread_pool.h"

namespace trivet::runtime {
namespace {

/// Each block streams all the weights, and its widest values should fit the second-level cache.
constexpr int64_t tokens_per_block = 256;
/// With fewer, the threads do better to share the weights than the tokens.
constexpr int64_t least_tokens = 48;
/// Each block of the last turn is cut into so many.
constexpr int64_t last_cuts = 3;

struct Block {
  std::vector<int64_t> sentences;
  int64_t tokens = 0;
};

/// Whether all ports begin with the same symbolic dim, which counts the sentences.
bool has_free_batch(const Model::Core& core) {
  if (core.inputs.empty() || core.inputs[0].shape.empty()) return false;
  const Size& batch = core.inputs[0].shape[0];
  const auto leads = [&](const TensorInfo& port) {
    return std::ranges::count(port.shape, batch) == 1 && port.shape[0] == batch;
  };
  return std::holds_alternative<std::string>(batch) && std::ranges::all_of(core.inputs, leads) &&
         std::ranges::all_of(core.outputs, leads);
}

/// Any others are left to a whole run, which says what is wrong with them.
bool are_one_batch(const Model::Core& core, const std::vector<Tensor>& inputs) {
  if (inputs.size() != core.inputs.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<int64_t>& shape = inputs[i].shape();
    if (!inputs[i].device().is_host() || shape.size() != core.inputs[i].shape.size() ||
        shape.size() > inputs[0].shape().size() ||
        !std::equal(shape.begin(), shape.end(), inputs[0].shape().begin()))
      return false;
  }
  return inputs[0].size() > 0 && inputs[0].shape()[0] > 1;
}

std::span<std::byte> row_of(const Tensor& x, int64_t row) {
  const size_t bytes = x.bytes() / x.shape()[0];
  return {static_cast<std::byte*>(x.data()) + (row * bytes), bytes};
}

/// Near enough to share the work by. The second input is the mask, or else counts nothing out.
std::vector<int64_t> count_tokens(const Model::Core& core, const std::vector<Tensor>& inputs) {
  const int64_t batch = inputs[0].shape()[0];
  std::vector<int64_t> counts(batch, inputs[0].size() / batch);
  if (inputs.size() < 2 || core.inputs[1].name != "attention_mask") return counts;
  const size_t size = size_of(inputs[1].dtype());
  for (int64_t i = 0; i < batch; ++i) {
    const std::span row = row_of(inputs[1], i);
    for (size_t at = 0; at < row.size(); at += size) {
      counts[i] -= static_cast<int64_t>(
          std::ranges::all_of(row.subspan(at, size), [](std::byte x) { return x == std::byte{}; }));
    }
  }
  return counts;
}

/// The longest of the `sentences` that is left goes to the lightest block. The heaviest block is
/// first.
std::vector<Block> deal(std::vector<int64_t> sentences, const std::vector<int64_t>& tokens,
                        int64_t count) {
  std::sort(sentences.begin(), sentences.end(),
            [&](int64_t a, int64_t b) { return tokens[a] > tokens[b]; });
  std::vector<Block> blocks(std::min(count, std::ssize(sentences)));
  const auto is_heavier = [](const Block& a, const Block& b) { return a.tokens > b.tokens; };
  for (const int64_t number : sentences) {
    std::pop_heap(blocks.begin(), blocks.end(), is_heavier);
    blocks.back().sentences.push_back(number);
    blocks.back().tokens += std::max<int64_t>(tokens[number], 1);  // So that none stays empty.
    std::push_heap(blocks.begin(), blocks.end(), is_heavier);
  }
  std::sort_heap(blocks.begin(), blocks.end(), is_heavier);
  return blocks;
}

/// Whether threads that take whole blocks in turn would be idle for under a sixth of the time.
bool keep_busy(const std::vector<Block>& blocks, int threads) {
  std::vector<int64_t> loads(threads);
  for (const Block& block : blocks) *std::ranges::min_element(loads) += block.tokens;
  const int64_t total = std::accumulate(loads.begin(), loads.end(), int64_t{0});
  return total >= threads * least_tokens && 5 * threads * std::ranges::max(loads) <= 6 * total;
}

/// A thread that starts late, or shares its core with a server's, would leave the others waiting
/// for up to a block's time. So the last turn has small ones.
void split_last(std::vector<Block>& blocks, int count, const std::vector<int64_t>& tokens) {
  const auto first = blocks.end() - std::min<int64_t>(count, std::ssize(blocks));
  std::vector<int64_t> sentences;
  for (auto block = first; block != blocks.end(); ++block)
    sentences.insert(sentences.end(), block->sentences.begin(), block->sentences.end());
  blocks.erase(first, blocks.end());
  std::ranges::move(deal(sentences, tokens, last_cuts * count), std::back_inserter(blocks));
}

Tensor with_rows(const Tensor& like, int64_t rows) {
  std::vector<int64_t> shape = like.shape();
  shape[0] = rows;
  return {like.dtype(), std::move(shape)};
}

/// Gives the block's outputs.
std::vector<Tensor> run_block(const Model::Core& core, const std::vector<Tensor>& inputs,
                              const Block& block, const RunOptions& options) {
  std::vector<Tensor> own;
  for (const Tensor& input : inputs) {
    const Tensor& rows = own.emplace_back(with_rows(input, std::ssize(block.sentences)));
    for (int64_t i = 0; i < rows.shape()[0]; ++i)
      std::ranges::copy(row_of(input, block.sentences[i]), row_of(rows, i).begin());
  }
  WorkspacePool::Lease lease(core.workspaces, core.executable);
  Run run{core.executable, lease.workspace(), options, nullptr};
  Model::RandomKeys unused(0);
  return core.perform(unused, run, own);
}

/// Only the calling thread may poll. What that throws, or any block does, stops the others.
void side_by_side(int64_t count, const RunOptions& options,
                  const std::function<void(int64_t, const RunOptions&)>& body) {
  struct Stopped {};
  std::atomic<bool> has_failed = false;
  const RunOptions shared{[&, caller = std::this_thread::get_id()] {
    if (has_failed) throw Stopped{};
    if (options.poll && std::this_thread::get_id() == caller) options.poll();
  }};
  parallel_for(count, [&](int64_t i) {
    try {
      body(i, shared);
    } catch (const Stopped&) {
      return;
    } catch (...) {
      has_failed = true;
      throw;
    }
  });
}

std::vector<Tensor> join(const std::vector<Block>& blocks,
                         const std::vector<std::vector<Tensor>>& parts, int64_t batch) {
  std::vector<Tensor> outputs;
  for (size_t n = 0; n < parts[0].size(); ++n) {
    const Tensor& whole = outputs.emplace_back(with_rows(parts[0][n], batch));
    for (size_t b = 0; b < blocks.size(); ++b) {
      for (int64_t i = 0; i < parts[b][n].shape()[0]; ++i)
        std::ranges::copy(row_of(parts[b][n], i), row_of(whole, blocks[b].sentences[i]).begin());
    }
  }
  return outputs;
}

}  // namespace

std::optional<std::vector<Tensor>> run_in_blocks(const Model::Core& core,
                                                 const std::vector<Tensor>& inputs,
                                                 const RunOptions& options) {
  if (!core.program.operators.contains(packing_operator) || !core.executable.device().is_host() ||
      !has_free_batch(core) || !are_one_batch(core, inputs))
    return std::nullopt;
  const std::vector<int64_t> tokens = count_tokens(core, inputs);
  const int threads = get_num_threads();
  const int64_t total = std::accumulate(tokens.begin(), tokens.end(), int64_t{0});
  const int64_t turns = (total / (threads * tokens_per_block)) + 1;
  std::vector<int64_t> all(tokens.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<Block> blocks = deal(all, tokens, threads * turns);
  const bool apart = keep_busy(blocks, threads);
  if (!apart) blocks = deal(all, tokens, turns);
  if (apart && turns > 1) split_last(blocks, threads, tokens);
  if (blocks.size() == 1) return std::nullopt;

  return core.when_prepared([&] {
    std::vector<std::vector<Tensor>> parts(blocks.size());
    const auto run = [&](int64_t i, const RunOptions& how) {
      parts[i] = run_block(core, inputs, blocks[i], how);
    };
    if (apart) side_by_side(std::ssize(blocks), options, run);
    for (int64_t i = 0; !apart && i < std::ssize(blocks); ++i) run(i, options);
    return join(blocks, parts, std::ssize(tokens));
  });
}

}  // namespace trivet::runtime
