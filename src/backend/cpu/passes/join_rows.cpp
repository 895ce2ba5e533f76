#include "backend/cpu/passes/join_rows.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "backend/kernel_builder.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/hadamard.h"
#include "passes/analysis/patterns.h"

namespace trivet::cpu {
namespace {

/// Shorter rows do not fill a vector, and elementwise work is quicker across them.
constexpr int64_t least_length = 16;

/// Keeps the kernel's size, and the time to compile it, bounded.
constexpr size_t max_nodes_joined = 160;

bool works_along_rows(Value x) { return x->role == Role::Reduction || x->is(prim::hadamard); }

/// Groups that follow each other, and work along the last axis of `shape`.
struct Chain {
  bool has_rows_of(Value x) const {
    return x.shape() == shape || x.shape() == join(part(shape, 0, -1), {1});
  }

  /// Whether `x` makes each of those rows, or its summary, from the same of its operands.
  bool keeps_rows(Value x) const {
    if (!has_rows_of(x)) return false;
    if (x->role == Role::Reduction) return x->operands[0].shape() == shape && x.shape() != shape;
    // Only within a vector can it do without an operand that is stored.
    if (x->is(prim::hadamard)) return x.shape() == shape && shape.back() % long_vector == 0;
    return x->role == Role::Elementwise || (x->is(prim::broadcast) && has_rows_of(x->operands[0]));
  }

  Dims shape;
  int long_vector;
  bool reduces = false;  ///< Until it does, no kernel template could serve it.
  std::set<size_t> results;
  std::set<size_t> computed;  ///< Those that are no views, the results among them.
  std::set<size_t> read;      ///< The stored values of `shape` that they read.
};

class Joiner {
 public:
  Joiner(const Graph& graph, const Cpu& target, Materialised& materialised)
      : graph_(graph),
        target_(target),
        materialised_(materialised),
        uses_(count_uses(graph)),
        is_pinned_(find_pinned(graph)),
        is_escaping_(find_escaping(graph)) {}

  void join_all() {
    for (const Node& node : graph_.nodes()) {
      if (node.is_control()) end_chain();
      if (!materialised_.contains(node.id)) continue;
      const bool has_group = !materialised_.at(node.id).is_running_maximum;
      if (has_group && chain_ && extend(Value(&node))) continue;
      end_chain();
      if (has_group) start_chain(Value(&node));
    }
    end_chain();
    for (const std::set<size_t>& results : chains_) store_together(results);
  }

 private:
  bool is_stored(Value x) const { return x->role == Role::Leaf || materialised_.contains(x->id); }

  void start_chain(Value root) {
    const Values members = members_of(root, materialised_);
    const auto first = std::ranges::find_if(
        members, [&](Value x) { return works_along_rows(x) && (x == root || !is_stored(x)); });
    if (first == members.end()) return;
    const Value rows = (*first)->operands[0];
    if (rows.rank() == 0 || proves_le(rows.dim(-1), least_length - 1)) return;
    chain_ = Chain{rows.shape(), target_.lanes() * registers_per_long_vector};
    if (!add(root)) chain_.reset();
  }

  /// A result that only reshapes rows is left to its readers, and the rows are stored instead.
  bool extend(Value root) {
    Value rows = root;
    while (rows->is(prim::reshape) && !is_stored(rows->operands[0]) &&
           uses_[rows->operands[0]->id] == 1 && !is_pinned_[root->id])
      rows = rows->operands[0];
    if (!add(rows)) return false;
    materialised_.erase(root->id);
    materialised_[rows->id] = {rows.shape()};
    return true;
  }

  /// Adds the group of `root` to the chain, if it belongs there.
  bool add(Value root) {
    if (!chain_->has_rows_of(root) || is_pinned_[root->id] != is_escaping_[root->id]) return false;
    Chain longer = *chain_;
    std::set<size_t> by_row = chain_->results;
    bool shares_rows = chain_->results.empty();
    for (const Value x : members_of(root, materialised_)) {
      if (x != root && is_stored(x)) {
        if (x.shape() == longer.shape) shares_rows |= !longer.read.insert(x->id).second;
        shares_rows |= chain_->results.contains(x->id);
        continue;
      }
      const auto is_by_row = [&](Value operand) { return by_row.contains(operand->id); };
      if (x->role == Role::Anchor) return false;
      if (x->role != Role::View && !longer.computed.insert(x->id).second) return false;
      if (!works_along_rows(x) && std::ranges::none_of(x->operands, is_by_row)) continue;
      if (!longer.keeps_rows(x)) return false;
      longer.reduces |= x->role == Role::Reduction;
      by_row.insert(x->id);
    }
    if (!shares_rows || !by_row.contains(root->id) || longer.computed.size() > max_nodes_joined)
      return false;
    longer.results.insert(root->id);
    chain_ = std::move(longer);
    return true;
  }

  void end_chain() {
    if (chain_ && chain_->reduces && chain_->results.size() > 1) chains_.push_back(chain_->results);
    chain_.reset();
  }

  /// The last that is needed outside the chain has the kernel. Those that are not are not stored.
  void store_together(const std::set<size_t>& results) {
    if (readers_.empty()) find_readers();
    std::optional<size_t> last;
    for (const size_t id : std::views::reverse(results)) {
      if (!is_pinned_[id] && std::ranges::includes(results, readers_[id])) {
        materialised_.erase(id);
      } else if (last) {
        materialised_.at(id).stored_with = last;
      } else {
        last = id;
      }
    }
  }

  void find_readers() {
    for (const auto& [id, domain] : materialised_) {
      for (const Value x : members_of(Value(&graph_.nodes()[id]), materialised_)) {
        if (materialised_.contains(x->id)) readers_[x->id].insert(id);
      }
    }
  }

  const Graph& graph_;
  const Cpu& target_;
  Materialised& materialised_;
  std::vector<int> uses_;
  std::vector<bool> is_pinned_;
  std::vector<bool> is_escaping_;
  std::optional<Chain> chain_;  ///< The one that the next group may extend.
  std::vector<std::set<size_t>> chains_;
  std::map<size_t, std::set<size_t>>
      readers_;  ///< The groups that read a stored value, and its own.
};

}  // namespace

void join_rows(const Graph& graph, const Cpu& target, Materialised& materialised) {
  Joiner(graph, target, materialised).join_all();
}

}  // namespace trivet::cpu
