// Walks the graph from its outputs, following each group's reads through the definitions. By the
// time it reaches a node it knows every group that reads the node, and at which index.
#include "schedule/materialise.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "ir/primitives/attention.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/quantised.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/fixed_nodes.h"
#include "passes/analysis/patterns.h"
#include "schedule/attention.h"
#include "schedule/rules.h"

namespace trivet {
namespace {

// These two keep a kernel's size, and the time to compile it, bounded.
constexpr int max_group_nodes = 96;
constexpr int64_t max_index_weight = 48;

struct Read {
  size_t group;  ///< The id of the materialised node whose kernel reads.
  Dims index;
  bool exact;     ///< Each element is read once, so that the reader could run over this node.
  bool repeated;  ///< Some element is read many times.
  Domain domain;  ///< The last place on the way here that was read exactly.
  bool looked_up = false;  ///< As the table of a gather.
};

/// The rows that a group's reductions run along.
struct Rows {
  Dims shape;
  ops::Axes axes;
  Dims element;  ///< The index of an element of a row.
  Dims row;      ///< The index of the row's summary: `element`, with 0 along `axes`.
};

struct GroupState {
  Domain domain;
  int nodes = 0;
  bool has_anchor = false;
  std::optional<Rows> rows;
  bool only_views = true;
  bool cheap = true;           ///< Only views, and elementwise operations of an instruction or two.
  std::vector<size_t> leaves;  ///< The materialised nodes that it reads.
};

/// The elementwise nodes that alone take a layer's result further, as its bias and residual do.
std::vector<bool> find_epilogues(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<bool> found(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    const auto continues = [&](Value x) {
      return uses[x->id] == 1 && (found[x->id] || has_packed_weights(*x));
    };
    const auto is_plain = [&](Value x) { return x->role != Role::View || x->is(prim::broadcast); };
    found[node.id] = node.role == Role::Elementwise && !decoded_codes(Value(&node)) &&
                     std::ranges::any_of(node.operands, continues) &&
                     std::ranges::all_of(node.operands, is_plain);
  }
  return found;
}

/// The nodes that turn constant codes into numbers, in an instruction or two each.
std::vector<bool> find_decoding(const Graph& graph) {
  std::vector<bool> found = fixed_nodes(graph);
  for (const Node& node : graph.nodes()) {
    const bool decodes = is_cheap_elementwise(node) || node.is(prim::dequantise) ||
                         node.is(prim::unpack_bits) || node.is(prim::unpack_blocks);
    found[node.id] = found[node.id] && decodes;
  }
  return found;
}

/// A GEMM packs each element once, but codes are quicker stored, for all its tasks to share. A
/// window loads an element for each tap that meets it.
bool loads_once(const Node& anchor, const ScheduleRules& rules) {
  if (anchor.is(prim::attention) || overwrites(anchor)) return true;
  if (rules.has_gemm_for(anchor)) return is_float(anchor.operands[0].dtype());
  return is_pool(anchor) &&
         std::ranges::equal(Window::of(anchor).size, Window::of(anchor).strides, proves_le);
}

class Planner {
 public:
  Planner(const Graph& graph, const ScheduleRules& rules)
      : graph_(graph),
        rules_(rules),
        reads_(graph.nodes().size()),
        is_pinned_(find_pinned(graph)),
        anchor_of_(graph.nodes().size()),
        summarises_(graph.nodes().size()),
        is_mask_(find_masks(graph)),
        in_epilogue_(find_epilogues(graph)),
        decodes_(find_decoding(graph)),
        is_layer_(find_layer_results(graph)) {
    for (const Node& node : graph.nodes()) note_summary(node);
  }

  Materialised plan() {
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      if (node.role != Role::Leaf) visit(node);
    }
    const std::vector<int> uses = count_uses(graph_);
    Materialised materialised;
    for (const auto& [id, group] : groups_) {
      // What was inlined once is not inlined further, or views could pile up without bound.
      const bool direct = std::ranges::all_of(
          group.leaves, [&](size_t leaf) { return materialised.contains(leaf); });
      if (!direct || !loaded_by_anchor(id, group, uses[id])) materialised[id] = group.domain;
    }
    return materialised;
  }

 private:
  /// Notes the reduction whose rows `node` has one value for, as a mean or a norm does.
  void note_summary(const Node& node) {
    if (node.role == Role::Reduction) summarises_[node.id] = &node;
    if (node.role != Role::Elementwise) return;
    for (const Value operand : node.operands) {
      if (summarises_[operand->id] != nullptr) summarises_[node.id] = summarises_[operand->id];
    }
  }

  void visit(const Node& node) {
    std::vector<Read> reads = std::move(reads_[node.id]);
    if (must_materialise(node, reads)) {
      for (const Read& read : reads) groups_[read.group].leaves.push_back(node.id);
      const Domain domain{node.definition->type.shape, variables(node.definition->type.shape)};
      groups_[node.id].domain = domain;
      reads = {{node.id, domain.index, true, false, domain}};
      if (node.role == Role::Reduction) claim_rows(node, reads[0]);
    }
    for (const Read& read : reads) add_to_group(node, read);
  }

  /// Decides between storing a value and computing it where it is read. `loaded_by_anchor` may
  /// later take back the storing of an anchor's operand.
  bool must_materialise(const Node& node, const std::vector<Read>& reads) {
    // An anchor's operand gets a group first, to be the epilogue of what comes before, if it can.
    if (is_pinned_[node.id] || anchor_of_[node.id] != nullptr) return true;
    if (node.operands.empty()) return false;
    if (std::ranges::any_of(reads, [&](const Read& read) { return is_full(read); })) return true;
    if (node.role == Role::View || (is_mask_[node.id] && only_mask_rows(reads))) return false;
    // Of a quantised table, only what is looked up is decoded.
    if (decodes_[node.id] && std::ranges::all_of(reads, &Read::looked_up) && are_apart(reads))
      return false;
    // An image stays in bytes, and each of its readers decodes it.
    if (decoded_codes(Value(&node)) && are_apart(reads)) return false;
    if (reads.size() != 1) return true;
    if (are_codes(Value(&node)) && is_stored_as_codes(node, reads[0])) return true;
    if (in_epilogue_[node.id] && groups_[reads[0].group].rows) return true;
    const Read& read = reads[0];
    const GroupState& group = groups_[read.group];
    if (works_in_its_result(node) && !group.only_views) return true;
    if (node.role == Role::Anchor) return !read.exact || group.has_anchor || group.rows;
    if (node.role != Role::Reduction && !read.repeated) return false;
    // A value that is read many times can be kept in a register only if it sums up the row at hand.
    const Node* reduction = summarises_[node.id];
    return reduction == nullptr || !claim_rows(*reduction, read);
  }

  /// Whether the group that reads these `codes` cannot also make them, so that something wider
  /// would be stored in their place.
  bool is_stored_as_codes(const Node& codes, const Read& read) const {
    const GroupState& group = groups_.at(read.group);
    if (is_decoded_by_window(read.group)) return true;
    return is_layer_[codes.id] && (!read.exact || group.rows || group.has_anchor);
  }

  bool is_decoded_by_window(size_t id) const {
    const Node* anchor = anchor_of_[id];
    return anchor != nullptr && has_window(*anchor) && !is_pinned_[id] &&
           decoded_codes(Value(&graph_.nodes()[id]));
  }

  /// Whether each of `reads` is by a different group.
  static bool are_apart(const std::vector<Read>& reads) {
    std::set<size_t> readers;
    return std::ranges::all_of(reads,
                               [&](const Read& read) { return readers.insert(read.group).second; });
  }

  /// The same, and each of those has rows that it reduces, or gives attention its scores.
  bool only_mask_rows(const std::vector<Read>& reads) {
    return are_apart(reads) && std::ranges::all_of(reads, [&](const Read& read) {
             const Node* reader = anchor_of_[read.group];
             return groups_[read.group].rows || (reader != nullptr && reader->is(prim::attention));
           });
  }

  /// Whether a group that only feeds anchors is better left to their loads.
  bool loaded_by_anchor(size_t id, const GroupState& group, int uses) const {
    if (anchor_of_[id] == nullptr || is_pinned_[id]) return false;
    return group.only_views || is_decoded_by_window(id) ||
           (group.cheap && uses == 1 && loads_once(*anchor_of_[id], rules_));
  }

  bool is_full(const Read& read) {
    int64_t total = 0;
    for (const Dim& d : read.index) total += weight(d);
    return total > max_index_weight || groups_[read.group].nodes >= max_group_nodes;
  }

  /// Makes the reading group run along the rows of `reduction`, if `read` is of the row at hand.
  bool claim_rows(const Node& reduction, const Read& read) {
    GroupState& group = groups_[read.group];
    Rows rows{reduction.operands[0].shape(), reduction.as<attr::Axes>().axes, read.index,
              read.index};
    if (group.has_anchor) return false;
    if (group.rows) {
      return group.rows->shape == rows.shape && group.rows->axes == rows.axes &&
             group.rows->row == rows.row;
    }
    if (!read.exact && read.domain.shape != rows.shape) return false;
    for (const int64_t axis : rows.axes) {
      rows.element[axis] = read.exact ? Dim::variable(rows.shape[axis]) : read.domain.index[axis];
    }
    if (!read.exact && rows.element != read.domain.index) return false;
    group.rows = rows;
    group.domain = read.domain;
    return true;
  }

  void add_to_group(const Node& node, const Read& read) {
    GroupState& group = groups_[read.group];
    ++group.nodes;
    group.only_views &= node.role == Role::View;
    group.cheap &= node.role == Role::View || is_cheap_elementwise(node);
    if (node.role == Role::Anchor) {
      group.has_anchor = true;
      group.domain = read.domain;
      for (const Value operand : node.operands) anchor_of_[operand->id] = &node;
    } else if (group.rows && node.role == Role::Reduction) {
      add_read(node.operands[0], {read.group, group.rows->element, false, false, {}});
    } else {
      expr::walk(node.definition->body, [&](const ExprNode& e) {
        if (e.kind == ExprNode::Kind::Load)
          add_read(node.operands[e.operand], follow(node, e, read));
      });
    }
  }

  /// The read that `load`, in the definition of `node`, makes on behalf of `read`.
  static Read follow(const Node& node, const ExprNode& load, Read read) {
    const Definition& definition = *node.definition;
    if (node.role == Role::Elementwise) return read;
    read.index = substitute(load.dims, pair_up(definition.index, read.index));
    read.looked_up |= node.is(prim::gather) && load.operand == 0;
    read.exact &= definition.inverse.has_value();
    if (read.exact) {
      read.domain.shape = node.operands[0].shape();
      read.domain.index = read.index;
      read.domain.views.push_back(&node);
    }
    for (const Dim& variable : definition.index) {
      const auto varies = [&](const Dim& d) { return depends_on(d, variable); };
      read.repeated |= !variable.is_constant() && std::ranges::none_of(load.dims, varies);
    }
    return read;
  }

  void add_read(Value value, Read read) {
    if (value->role == Role::Leaf) return;
    std::vector<Read>& reads = reads_[value->id];
    const auto same = std::ranges::find_if(reads, [&](const Read& known) {
      return known.group == read.group && known.index == read.index;
    });
    if (same == reads.end()) {
      reads.push_back(std::move(read));
    } else if (read.exact) {
      *same = std::move(read);
    }
  }

  const Graph& graph_;
  const ScheduleRules& rules_;
  std::vector<std::vector<Read>> reads_;
  std::vector<bool> is_pinned_;
  std::vector<const Node*> anchor_of_;  ///< An anchor that has the node as an operand.
  std::vector<const Node*> summarises_;
  std::vector<bool> is_mask_;
  std::vector<bool> in_epilogue_;
  std::vector<bool> decodes_;
  std::vector<bool> is_layer_;
  std::map<size_t, GroupState> groups_;
};

}  // namespace

std::vector<bool> find_pinned(const Graph& graph) {
  std::vector<bool> pinned = find_escaping(graph);
  for (const Node& node : graph.nodes()) {
    if (overwrites(node)) pinned[node.id] = true;
    if (!is_in_place(node)) continue;
    pinned[node.id] = true;
    for (const Value operand : node.operands) pinned[operand->id] = true;
  }
  return pinned;
}

Values members_of(Value root, const Materialised& materialised) {
  std::map<size_t, Value> found;
  for (Values open{root}; !open.empty();) {
    const Value x = open.back();
    open.pop_back();
    if (!found.emplace(x->id, x).second || (x != root && materialised.contains(x->id))) continue;
    if (x->role != Role::Leaf) open.insert(open.end(), x->operands.begin(), x->operands.end());
  }
  Values members;
  for (const auto& [id, x] : found) members.push_back(x);
  return members;
}

Materialised choose_materialised(const Graph& graph, const ScheduleRules& rules) {
  return Planner(graph, rules).plan();
}

}  // namespace trivet
