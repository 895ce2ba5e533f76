#include "passes/optimize/hoist_epilogues.h"

#include <algorithm>
#include <set>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

// These bound the nodes and the constants that are made for one epilogue.
constexpr size_t max_steps = 32;
constexpr size_t max_layers = 32;
constexpr int64_t max_columns = 1 << 16;

/// Elementwise work on `source` and on constant rows. Nothing outside uses any but the last step.
struct Epilogue {
  Value source;
  Values steps;
};

/// For each column of a value, the column of an epilogue's source that it ends up in.
using Columns = std::vector<int64_t>;

/// The id of a node, and the number of one of its operands.
using Use = std::pair<size_t, size_t>;

struct Layer {
  Use use;
  Columns columns;
};

bool has_few_columns(Value x) {
  return x.rank() > 0 && x.dim(-1).is_constant() && x.dim(-1).value() <= max_columns;
}

/// Whether each element of the operands of `node` keeps a column that its own column decides.
bool keeps_columns(const Node& node) {
  const Value x(&node);
  if (!has_few_columns(x) || x.dim(-1) == 0) return false;
  if (node.is(prim::concat)) return true;
  if (node.is(prim::transpose)) return shows_whole_rows(node);
  if (node.is(prim::slice))
    return shows_whole_rows(node) && node.as<attr::Slice>().steps == Dims(x.rank(), 1);
  if (!node.is(prim::reshape) || node.operands[0].rank() == 0) return false;
  const Dim& longer = node.operands[0].dim(-1);
  return longer.is_constant() && longer % x.dim(-1) == 0;
}

class Hoister {
 public:
  explicit Hoister(const Graph& graph)
      : uses_(count_uses(graph)), users_(uses_.size()), is_layer_(find_layer_results(graph)) {
    for (const Node& node : graph.nodes()) {
      for (const Value x : node.operands) users_[x->id].insert(node.id);
    }
    for (const Node& node : graph.nodes()) {
      if (node.definition->type.dtype == DType::F32 && keeps_columns(node)) plan(Value(&node));
    }
  }

  Value operator()(Graph& out, const Node& node, Values operands) {
    // The old form of a node on the way is left dead. The new one may have another type.
    if (on_the_way_.contains(node.id)) {
      for (size_t i = 0; i < operands.size(); ++i) {
        const auto found = landings_.find({node.id, i});
        operands[i] = found != landings_.end() ? apply(found->second, operands[i])
                                               : made_.at(node.operands[i]->id);
      }
      out.set_source(node.source);
      made_[node.id] = out.copy(node, operands);
    }
    const auto found = source_of_.find(node.id);
    return found == source_of_.end() ? Value() : made_.at(found->second);
  }

 private:
  struct Landing {
    size_t source;
    Columns columns;
  };

  void plan(Value source) {
    const Epilogue epilogue = find_epilogue(source);
    if (epilogue.steps.empty()) return;
    std::set<size_t> way;
    const std::vector<Layer> layers = find_layers(source, are_codes(epilogue.steps.back()), way);
    if (layers.empty()) return;
    on_the_way_.merge(way);
    for (const auto& [use, columns] : layers) landings_[use] = {source->id, columns};
    source_of_[epilogue.steps.back()->id] = source->id;
    epilogues_[source->id] = epilogue;
  }

  /// The longest one, or the first that ends in codes.
  Epilogue find_epilogue(Value source) const {
    Epilogue longest{source};
    Values steps;
    std::set<size_t> members{source->id};
    std::set<size_t> open = users_[source->id];
    int64_t uses_left = uses_[source->id];
    const auto is_member = [&](Value x) { return members.contains(x->id); };
    const auto is_at_hand = [&](Value x) { return is_member(x) || row_constant(x); };
    while (!open.empty() && steps.size() < max_steps) {
      const Value step(&source.graph().nodes()[open.extract(open.begin()).value()]);
      if (step->role != Role::Elementwise || !std::ranges::all_of(step->operands, is_at_hand))
        break;
      steps.push_back(step);
      uses_left -= std::ranges::count_if(step->operands, is_member);
      if (uses_left == 0 && are_codes(step)) return {source, steps};
      if (uses_left == 0 && step.dtype() == source.dtype()) longest.steps = steps;
      uses_left += uses_[step->id];
      members.insert(step->id);
      open.insert(users_[step->id].begin(), users_[step->id].end());
    }
    return longest;
  }

  /// The layers that `source` is put together from, by the nodes of `way`. None unless it is their
  /// only use. Where the epilogue `rounds` to codes, decoded ones will do, whatever reads them.
  std::vector<Layer> find_layers(Value source, bool rounds, std::set<size_t>& way) const {
    std::vector<Layer> layers;
    std::vector<std::pair<Value, Columns>> open{{source, axis_range(0, source.dim(-1).value())}};
    while (!open.empty()) {
      const auto [x, columns] = open.back();
      open.pop_back();
      way.insert(x->id);
      const bool side_by_side = x->is(prim::concat) && x->as<attr::Concat>().axis == x.rank() - 1;
      for (size_t i = 0, column = 0; i < x->operands.size(); ++i) {
        const Value operand = x->operands[i];
        const bool is_decoded = rounds && operand.rank() > 2 && decoded_codes(operand);
        const bool lands = is_layer_[operand->id] || is_decoded;
        const bool fits = (lands || keeps_columns(*operand)) && uses_[operand->id] == 1;
        if (!(fits || is_decoded) || !has_few_columns(operand)) return {};
        Columns own(operand.dim(-1).value());
        if (!side_by_side) column = 0;
        for (int64_t& each : own) each = columns[column++ % columns.size()];
        if (lands) {
          layers.push_back({{x->id, i}, std::move(own)});
        } else {
          open.emplace_back(operand, std::move(own));
        }
      }
    }
    return layers.size() <= max_layers ? layers : std::vector<Layer>();
  }

  Value apply(const Landing& landing, Value x) const {
    const auto& [source, steps] = epilogues_.at(landing.source);
    std::map<size_t, Value> values{{source->id, x}};
    for (const Value step : steps) {
      x.graph().set_source(step->source);
      Values operands;
      for (const Value operand : step->operands) {
        const auto found = values.find(operand->id);
        operands.push_back(found != values.end() ? found->second
                                                 : spread(operand, landing.columns, x));
      }
      values[step->id] = x.graph().copy(*step, operands);
    }
    return values.at(steps.back()->id);
  }

  /// These columns of a constant row, for each row of `like`.
  static Value spread(Value rows, const Columns& columns, Value like) {
    const Tensor row = row_constant(rows)->constant.load();
    const bool is_scalar = row.size() == 1;
    const Tensor picked(DType::F32, is_scalar ? Columns() : Columns{std::ssize(columns)});
    for (int64_t i = 0; i < picked.size(); ++i)
      picked.values<float>()[i] = row.values<float>()[is_scalar ? 0 : columns[i]];
    return ops::broadcast_to(ops::constant(like.graph(), picked), like.shape());
  }

  // All are by the id of an old node.
  std::vector<int> uses_;
  std::vector<std::set<size_t>> users_;
  std::vector<bool> is_layer_;
  std::map<size_t, Epilogue> epilogues_;  ///< Of a source.
  std::set<size_t> on_the_way_;           ///< The sources, and the nodes from the layers to those.
  std::map<size_t, Value> made_;          ///< The new form of such a node.
  std::map<size_t, size_t> source_of_;    ///< Of an epilogue's last step.
  std::map<Use, Landing> landings_;       ///< Of a layer.
};

}  // namespace

Graph hoist_epilogues(const Graph& graph) { return rewrite(graph, Hoister(graph)); }

}  // namespace trivet
