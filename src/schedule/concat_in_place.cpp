// A value can lie in only one concat, but that may lie in another. So a concat that repeats the
// parts of an earlier one, as each in a DenseNet block does, takes the earlier one as a part.
#include "schedule/concat_in_place.h"

#include <algorithm>
#include <span>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// Keeps the list of parts short where a value is joined to itself again and again.
constexpr size_t max_flattened_parts = 256;

/// A part that nothing else would store costs a pass of its own, where it could have been computed
/// as the concat is read. So at least one element in this many must be stored in any case.
constexpr int64_t least_share = 4;

int64_t axis_of(const Node& concat) { return concat.as<attr::Concat>().axis; }

struct Part {
  Value old;
  Value made;

  bool operator==(const Part&) const = default;
};

using Parts = std::vector<Part>;

/// What is known of a node of the old graph.
struct Traits {
  int controls_before = 0;
  bool ends_an_anchor = false;  ///< An anchor's kernel can store it.
  bool has_a_place = false;     ///< It cannot become a slice, or already is one.
  bool only_joined = true;      ///< It is a concat that only other concats along its axis use.
};

std::vector<Traits> gather_traits(const Graph& graph) {
  const std::vector<bool> escaping = find_escaping(graph);
  std::vector<Traits> all(graph.nodes().size());
  int controls = 0;
  for (const Node& node : graph.nodes()) {
    Traits& traits = all[node.id];
    traits.controls_before = controls;
    controls += static_cast<int>(node.is_control());
    traits.has_a_place = node.role == Role::Leaf || escaping[node.id];
    traits.only_joined = node.is(prim::concat) && !escaping[node.id];
    traits.ends_an_anchor = node.role == Role::Anchor;
    for (const Value x : node.operands) {
      if (node.role == Role::Elementwise || node.definition->inverse)
        traits.ends_an_anchor |= all[x->id].ends_an_anchor;
      // Such a reader would have to divide, to step over the gaps between the rows of a slice.
      all[x->id].has_a_place |= node.is(prim::reshape) && !shows_whole_rows(node);
      if (all[x->id].only_joined)
        all[x->id].only_joined = node.is(prim::concat) && axis_of(node) == axis_of(*x);
    }
  }
  return all;
}

class ConcatPlacer {
 public:
  explicit ConcatPlacer(const Graph& graph) : traits_(gather_traits(graph)) {}

  Value operator()(Graph& /*out*/, const Node& node, const Values& operands) {
    return node.is(prim::concat) && !is_in_place(node) ? place(node, operands) : Value();
  }

 private:
  struct Placed {
    Parts parts;
    Part whole;
  };

  Value place(const Node& concat, const Values& operands) {
    const Parts parts = flatten(concat, operands);
    if (traits_[concat.id].only_joined && parts.size() <= max_flattened_parts) {
      flattened_[concat.id] = parts;
      return {};
    }
    const Parts pieces = reuse_earlier(concat, parts);
    if (pieces.size() < 2 || !pays(concat, pieces)) return {};
    const attr::Concat attributes{.axis = axis_of(concat), .in_place = true};
    Value made = claim(concat, pieces[0]);
    for (const Part& piece : std::span(pieces).subspan(1))
      made = made.graph().add(prim::concat, {made, claim(concat, piece)}, attributes);
    traits_[concat.id].ends_an_anchor = true;
    latest_[parts[0].old->id] = {parts, {Value(&concat), made}};
    return made;
  }

  Parts flatten(const Node& concat, const Values& operands) const {
    Parts parts;
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto inner = flattened_.find(concat.operands[i]->id);
      if (inner == flattened_.end()) {
        parts.push_back({concat.operands[i], operands[i]});
      } else {
        parts.insert(parts.end(), inner->second.begin(), inner->second.end());
      }
    }
    return parts;
  }

  /// Replaces each run of `parts` that an earlier concat holds with that concat.
  Parts reuse_earlier(const Node& concat, std::span<const Part> parts) const {
    Parts pieces;
    while (!parts.empty()) {
      const auto found = latest_.find(parts[0].old->id);
      const Placed* earlier = found == latest_.end() ? nullptr : &found->second;
      const bool repeats = earlier != nullptr && can_lie_in(concat, earlier->whole) &&
                           axis_of(*earlier->whole.old) == axis_of(concat) &&
                           std::ranges::mismatch(earlier->parts, parts).in1 == earlier->parts.end();
      pieces.push_back(repeats ? earlier->whole : parts[0]);
      parts = parts.subspan(repeats ? earlier->parts.size() : 1);
    }
    return pieces;
  }

  /// The buffer is allocated before its first part is written, and control flow after that could
  /// define its size.
  bool can_lie_in(const Node& concat, const Part& part) const {
    const Traits& traits = traits_[part.old->id];
    return !traits.has_a_place && traits.controls_before == traits_[concat.id].controls_before;
  }

  bool pays(const Node& concat, const Parts& pieces) const {
    const int64_t axis = axis_of(concat);
    Dim stored;
    for (const Part& piece : pieces) {
      if (can_lie_in(concat, piece) && traits_[piece.old->id].ends_an_anchor)
        stored = stored + piece.old.dim(axis);
    }
    return stored != 0 && !proves_le(stored + 1, Value(&concat).dim(axis) / least_share);
  }

  /// The part itself, or else a copy of it.
  Value claim(const Node& concat, const Part& part) {
    const Value x = part.made;
    if (!can_lie_in(concat, part)) return x.graph().add(prim::reshape, {x}, attr::Shape{x.shape()});
    traits_[part.old->id].has_a_place = true;
    return x;
  }

  // All three are by the id of an old node.
  std::vector<Traits> traits_;
  std::map<size_t, Parts> flattened_;  ///< The parts of each concat that is left to its users.
  std::map<size_t, Placed> latest_;    ///< The last concat in place that starts with this part.
};

}  // namespace

Graph concat_in_place(const Graph& graph) { return rewrite(graph, ConcatPlacer(graph)); }

}  // namespace trivet
