#include <array>

#include "frontend/onnx/ops/standard/control.h"
#include "frontend/onnx/scope.h"
#include "ir/graph/dim_error.h"
#include "ir/reference/known.h"

namespace trivet::onnx {
namespace {

/// What the two branches of an If must agree on.
std::string outline(const Items& items) {
  std::vector<std::string> parts;
  for (const Item& item : items) {
    std::vector<std::string> ranks;
    for (const Value x : item.tensors) ranks.push_back(fmt::format("rank {}", x.rank()));
    const std::string joined = fmt::to_string(fmt::join(ranks, ", "));
    parts.push_back(item.kind == Item::Kind::Sequence ? "[" + joined + "]" : joined);
  }
  return fmt::format("({})", fmt::join(parts, "; "));
}

class If {
 public:
  explicit If(NodeReader& node)
      : node_(node),
        condition_(node.input(0)),
        bodies_{&node.subgraph("then_branch"), &node.subgraph("else_branch")} {}

  Items convert() {
    const Dim test = ops::read_size(ops::cast(condition_, DType::Bool));
    try {
      return both_sides();
    } catch (const DimError& error) {
      if (test.is_constant()) throw;
      // A side such as one that reads an empty cache is no fault, unless a run takes it.
      node_.graph().check({side_ == 0 ? -test : test - 1, error.what()});
      ops::Region in_place(node_.graph());
      return node_.scope().run(*bodies_.at(1 - side_), {}, in_place);
    }
  }

 private:
  /// The first side has a placeholder whose rank only the second shows, and must be built again.
  struct Placeholder : std::exception {};

  Items both_sides() {
    const auto side = [this](size_t number) {
      return [this, number](ops::Region& region) { return build_side(number, region); };
    };
    Values flat;
    try {
      flat = ops::branch(condition_, side(0), side(1));
    } catch (const Placeholder&) {
      flat = ops::branch(condition_, side(0), side(1));
    }
    auto next = flat.begin();
    for (Item& item : results_) {
      for (Value& tensor : item.tensors) tensor = *next++;
    }
    return results_;
  }

  Values build_side(size_t number, ops::Region& region) {
    side_ = number;
    results_ = node_.scope().run(*bodies_.at(number), {}, region);
    const bool grew = fill_out_placeholders();
    if (number == 0) {
      first_outline_ = outline(results_);
    } else if (!first_outline_.empty() && first_outline_ != outline(results_)) {
      if (grew) throw Placeholder();
      throw Unknown(
          fmt::format("its branches give {} and {}, so its condition must be known when compiling",
                      first_outline_, outline(results_)),
          {}, condition_);
    }
    Values flat;
    for (const Item& item : results_)
      flat.insert(flat.end(), item.tensors.begin(), item.tensors.end());
    return flat;
  }

  /// For `break` and `continue`, TorchScript writes a scalar 0 where one side has no value. Such a
  /// 0 gets the highest rank seen so far. Returns whether one of those ranks grew.
  bool fill_out_placeholders() {
    if (!node_.scope().in_loop()) return false;
    bool grew = false;
    ranks_.resize(std::max(ranks_.size(), results_.size()));
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].kind != Item::Kind::Tensor) continue;
      Value& x = results_[i].tensors[0];
      grew |= x.rank() > ranks_[i];
      ranks_[i] = std::max(ranks_[i], x.rank());
      const std::optional<Scalar> value = x.rank() == 0 ? ops::known_scalar(x) : std::nullopt;
      if (value && value->integer == 0 && value->real == 0) x = ops::reshape(x, Dims(ranks_[i], 1));
    }
    return grew;
  }

  NodeReader& node_;
  Value condition_;
  std::array<const GraphProto*, 2> bodies_;
  size_t side_ = 0;  ///< The one that was built last.
  Items results_;    ///< Of that side.
  std::string first_outline_;
  Integers ranks_;
};

}  // namespace

Items convert_if(NodeReader& node) { return If(node).convert(); }

}  // namespace trivet::onnx
