#include "backend/partitions.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// What comes after the guards is emitted once for each piece. This bounds its nodes in all.
constexpr int64_t max_repeated_nodes = 512;

class CutFinder {
 public:
  explicit CutFinder(const Group& group) : group_(group) {
    for (const Dim& size : group.domain) cuts_.push_back({0, size});
  }

  std::vector<Dims> find() && {
    visit(group_.body.outputs()[0].value, group_.result_index, false);
    // Inner axes have the first claim, since their guards are tested most often.
    int64_t nodes = unguarded_nodes_;
    for (Dims& cuts : std::views::reverse(cuts_)) {
      if (nodes * (std::ssize(cuts) - 1) > max_repeated_nodes) cuts = {cuts.front(), cuts.back()};
      nodes *= std::ssize(cuts) - 1;
    }
    return std::move(cuts_);
  }

 private:
  void visit(Value x, const Dims& index, bool guarded) {
    if (x->role == Role::Leaf || !seen_[x->id].insert(index).second) return;
    if (!guarded && x->role != Role::View) ++unguarded_nodes_;
    const Bindings bindings = pair_up(x->definition->index, index);
    expr::walk(x->definition->body, [&](const ExprNode& e) {
      if (e.kind == ExprNode::Kind::Guard) {
        guarded = true;
        for (const Dim& condition : substitute(e.dims, bindings)) add_condition(condition);
      } else if (e.kind == ExprNode::Kind::Load) {
        visit(x->operands[e.operand], substitute(e.dims, bindings), guarded);
      }
    });
  }

  void add_condition(const Dim& condition) {
    for (size_t axis = 0; axis < cuts_.size(); ++axis) {
      const Dim& position = group_.index[axis];
      if (position.is_constant()) continue;
      if (!any_variable(condition - position)) add_cut(cuts_[axis], position - condition);
      if (!any_variable(condition + position)) add_cut(cuts_[axis], position + condition + 1);
    }
  }

  /// Does nothing unless the cut is proved to lie between two others.
  static void add_cut(Dims& cuts, const Dim& cut) {
    if (std::ranges::count(cuts, cut) > 0) return;
    for (size_t i = cuts.size() - 1; i > 0; --i) {
      if (proves_le(cuts[i - 1], cut) && proves_le(cut, cuts[i])) {
        cuts.insert(cuts.begin() + static_cast<int64_t>(i), cut);
        return;
      }
    }
  }

  const Group& group_;
  std::vector<Dims> cuts_;
  std::map<size_t, std::set<Dims, DimOrder>> seen_;  ///< The indices of each node, by id.
  int64_t unguarded_nodes_ = 0;
};

}  // namespace

std::vector<Dims> find_partitions(const Group& group) { return CutFinder(group).find(); }

}  // namespace trivet
