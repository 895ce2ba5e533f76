// Matrix matmuls, convolutions and pools, and the packing of their weights.
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/ordered_matmul.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/paired_matmul.h"
#include "ir/primitives/weights.h"
#include "ir/primitives/widening_conv.h"
#include "ir/primitives/winograd.h"

namespace trivet {
namespace {

void expect_numbers(const Call& call) {
  call.expect_operands(2);
  const DType type = compute_type(call.operands[0].dtype);
  require(type == compute_type(call.operands[1].dtype) && accepts(Op::Mul, type),
          "{} cannot be multiplied by {}", call.operands[0], call.operands[1]);
}

void expect_narrow_integers(const Call& call) {
  call.expect_operands(2);
  for (const TensorType& x : call.operands)
    require(is_integer(x.dtype) && size_of(x.dtype) < 4, "{} does not hold narrow integers", x);
}

Definition define_matmul(const Call& call) {
  const bool widens = call.attributes.as<attr::Matmul>().widening;
  widens ? expect_narrow_integers(call) : expect_numbers(call);
  const TensorType& a = call.operands[0];
  const Weights weights(call, 1, call.attributes.as<attr::Matmul>().packing);
  const Dims& b = weights.shape();
  require(a.shape.size() >= 2 && b.size() >= 2 && a.shape.back() == b[b.size() - 2] &&
              (b.size() == 2 || part(a.shape, 0, -2) == part(b, 0, -2)),
          "the shapes do not fit: {} times {}", a, call.operands[1]);
  const Dims shape = join(part(a.shape, 0, -1), {b.back()});
  const Dims index = variables(shape);
  const Dim k = Dim::variable(a.shape.back());
  const Dims batch = part(index, 0, std::ssize(b) - 2);
  std::vector factors{load_upcast(call, 0, join(part(index, 0, -1), {k})),
                      weights.load(join(batch, {k}), index.back())};
  for (Expr& factor : factors) factor = widens ? expr::cast(factor, DType::I32) : factor;
  const Expr term = expr::apply(Op::Mul, factors);
  return {{term->dtype, shape}, index, expr::reduce(Op::Add, {k}, {a.shape.back()}, term)};
}

void check_window(const TensorType& x, const Window& window) {
  require(x.shape.size() >= 3, "{} has no spatial axis", x);
  for (const auto& [name, values] : Attributes(window).written()) {
    expect_length(name, values.size(), x.shape.size() - 2);
    if (name == "before" || name == "after") continue;
    require(constants(values).has_value(), "{} must be constant, but is {}", name, to_text(values));
    for (const Dim& value : values)
      require(value.value() >= 1, "a window's {} must be positive, not {}", name, value);
  }
}

/// The part that convolutions and pools share: all but the body.
Definition slide(const TensorType& x, const Window& window, const Dim& channels) {
  const Dims space = window.result_shape(part(x.shape, 1, -1));
  const Dims shape = join(join({x.shape[0]}, space), {channels});
  Definition result{{compute_type(x.dtype), shape}, variables(shape)};
  for (size_t i = 0; i < space.size(); ++i) {
    result.rules.push_back({space[i],
                            "a window of {} does not fit an axis of {}",
                            {window.covered_length(i, 1), x.shape[i + 1]}});
  }
  return result;
}

/// The input at one tap of the window at `index`, or `outside` in the padding.
Expr load_tap(const Call& call, const Window& window, const Dims& index, const Dims& tap,
              const Dim& channel, const Scalar& outside) {
  const Dims at = window.coordinates(part(index, 1, -1), tap);
  return expr::guard(inside(at, part(call.operands[0].shape, 1, -1)),
                     load_upcast(call, 0, join(join({index[0]}, at), {channel})),
                     expr::constant(outside));
}

std::vector<WinogradAxis> read_winograd(const Call& call, const attr::Conv& conv) {
  if (!conv.winograd) return {};
  require(conv.winograd->size() == 2 && conv.window.strides == Dims(2, 1) &&
              (conv.widening || !is_half(call.operands[1].dtype)),
          "Winograd's form needs float32 weights or codes, and two axes with strides of 1");
  std::vector<WinogradAxis> axes = winograd_axes(conv);
  for (const WinogradAxis& axis : axes)
    require(axis.exists(), "there is no Winograd form F({},{})", axis.outputs, axis.taps);
  return axes;
}

/// `term`, where `channel` and `column` of one group lie in the same of the `joined` that make it.
Expr within_own_group(const attr::Conv& conv, const Dims& group, const Dim& channel,
                      const Dim& column, Expr term) {
  if (!conv.joined) return term;
  const int64_t joined = *conv.joined;
  require(joined >= 1 && group[0] % joined == 0 && group[1] % joined == 0,
          "a group of {} by {} weights is not made of {} equal ones", group[0], group[1], joined);
  const Dim depth = group[0] / joined;
  const Dim first = column % group[1] / (group[1] / joined) * depth;
  const Expr zero = expr::constant(make_scalar(term->dtype, 0));
  return expr::guard({channel - first, first + depth - 1 - channel}, std::move(term), zero);
}

Definition define_widening_conv(const Call& call, const attr::Conv& conv) {
  if (call.operands.size() != 4 || !conv.streak) call.expect_operands(3);
  require(conv.streak.value_or(1) == 1 || call.operands.size() == 4, "a streak needs an order");
  check_window(call.operands[0], conv.window);
  require(conv.groups >= 1 && conv.packing.columns.value_or(0) >= conv.groups,
          "it needs packed weights, with a column for each group");
  read_winograd(call, conv);
  Definition result = slide(call.operands[0], conv.window, *conv.packing.columns);
  result.type.dtype = DType::I32;
  result.body = widening_conv_element(call, result.index);
  return result;
}

/// Floats may be convolved by int8 weights, which a third operand may give a zero for each column.
bool has_byte_weights(const Call& call) {
  return call.operands.size() >= 2 && call.operands[0].dtype == DType::F32 &&
         call.operands[1].dtype == DType::I8;
}

Expr widened(const Call& call, const Expr& code, const Dim& column, const Dim& columns) {
  Expr weight = expr::cast(code, DType::F32);
  if (call.operands.size() == 2) return weight;
  call.expect_operands(3);
  require(call.operands[2] == TensorType{DType::F32, {columns}}, "{} are not zeros for {} columns",
          call.operands[2], columns);
  return expr::apply(Op::Sub, {weight, call.load(2, {column})});
}

Definition define_conv(const Call& call) {
  const auto& conv = call.attributes.as<attr::Conv>();
  if (conv.widening) return define_widening_conv(call, conv);
  require(!conv.streak, "only a widening convolution has a streak");
  const bool has_bytes = has_byte_weights(call);
  if (!has_bytes) expect_numbers(call);
  const TensorType& x = call.operands[0];
  const Window& window = conv.window;
  check_window(x, window);
  const int64_t groups = conv.groups;
  require(groups >= 1, "groups is {}", groups);
  const Weights weights(call, groups, conv.packing);
  const Dims& w = weights.shape();
  std::vector<WinogradAxis> winograd = read_winograd(call, conv);
  if (has_bytes) winograd.clear();  // Its kernel transforms them.
  const Dim points = winograd.empty() ? 0 : winograd[0].points() * winograd[1].points();
  const Dims stored = winograd.empty() ? window.size : Dims{points + product(window.size)};
  require(w.size() == stored.size() + 2 && part(w, 0, -2) == stored &&
              w[w.size() - 2] * groups == x.shape.back() && w.back() % groups == 0,
          "channels-last weights {} in {} group(s) do not fit the input {}", call.operands[1],
          groups, x);
  Definition result = slide(x, window, w.back());
  const Dims group{w[w.size() - 2], w.back() / groups};
  const Dims extents = join(window.size, {group[0]});
  const Dims along = variables(extents);
  const Dims tap = part(along, 0, -1);
  const Dim& column = result.index.back();
  const Expr input =
      load_tap(call, window, result.index, tap, column / group[1] * group[0] + along.back(),
               make_scalar(result.type.dtype, 0));
  const Dims place = winograd.empty() ? tap : Dims{points + dot(tap, dense_strides(window.size))};
  const Expr weight = weights.load(join(place, {along.back()}), column);
  const Expr term =
      expr::apply(Op::Mul, {input, has_bytes ? widened(call, weight, column, w.back()) : weight});
  result.body = expr::reduce(Op::Add, along, extents,
                             within_own_group(conv, group, along.back(), column, term));
  return result;
}

Definition define_pool(Op op, const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  require(accepts(op, compute_type(x.dtype)), "{} is not defined on {}", op, x.dtype);
  const auto& window = call.attributes.as<Window>();
  check_window(x, window);
  Definition result = slide(x, window, x.shape.back());
  const Dims tap = variables(window.size);
  result.body = expr::reduce(op, tap, window.size,
                             load_tap(call, window, result.index, tap, result.index.back(),
                                      identity(op, result.type.dtype)));
  return result;
}

Definition define_pack(const Call& call) {
  call.expect_operands(1);
  const TensorType& w = call.operands[0];
  const auto [groups, width] = call.attributes.as<attr::Pack>();
  require(w.shape.size() >= 2 && groups >= 1 && width >= 1 && w.shape.back() % groups == 0,
          "{} cannot be packed in {} group(s) of width {}", w, groups, width);
  const Dim columns = w.shape.back() / groups;
  const Dims shape = join(join({groups, ceil_div(columns, width)}, part(w.shape, 0, -1)), {width});
  const Dims index = variables(shape);
  const Dim column = index[1] * width + index.back();
  return {{w.dtype, shape},
          index,
          expr::guard({columns - 1 - column},
                      call.load(0, join(part(index, 2, -1), {index[0] * columns + column})),
                      expr::constant(make_scalar(w.dtype, 0)))};
}

bool are_halves(Value a, Value b) { return is_half(a.dtype()) && a.dtype() == b.dtype(); }

}  // namespace

const Primitive prim::matmul{"matmul", define_matmul, attr::Matmul{}, GroupKind::Gemm};
const Primitive prim::conv{"conv", define_conv, attr::Conv{}, GroupKind::Gemm};
const Primitive prim::pack{"pack", define_pack, attr::Pack{}};

const Primitive& prim::pool(Op op) {
  static const Primitive sum{"pool_add", std::bind_front(define_pool, Op::Add), Window{},
                             GroupKind::Window};
  static const Primitive largest{"pool_max", std::bind_front(define_pool, Op::Max), Window{},
                                 GroupKind::Window};
  invariant(op == Op::Add || op == Op::Max, "no such pool");
  return op == Op::Add ? sum : largest;
}

attr::Packing packing_of(const Node& node) {
  if (node.is(prim::conv)) return node.as<attr::Conv>().packing;
  if (node.is(prim::block_matmul)) return {node.as<attr::BlockMatmul>().columns};
  if (node.is(prim::ordered_matmul)) return node.as<attr::OrderedMatmul>().packing;
  if (node.is(prim::paired_matmul)) return node.as<attr::PairedMatmul>().packing;
  return node.is(prim::matmul) ? node.as<attr::Matmul>().packing : attr::Packing{};
}

bool has_half_input(const Node& node) {
  const std::optional<GroupKind> kind = node.primitive->anchors;
  if (kind == GroupKind::Attention) return is_half(node.operands[1].dtype());
  return (kind == GroupKind::Gemm || kind == GroupKind::Window) &&
         is_half(node.operands[0].dtype());
}

bool is_widening(const Node& node) {
  if (node.is(prim::conv)) return node.as<attr::Conv>().widening;
  return node.is(prim::matmul) ? node.as<attr::Matmul>().widening : node.is(prim::ordered_matmul);
}

bool is_lowered(const Node& node) {
  if (has_packed_weights(node) || has_half_input(node) || is_in_place(node) || overwrites(node) ||
      is_widening(node))
    return true;
  if (node.is(prim::matmul)) return node.as<attr::Matmul>().sparse.has_value();
  const auto* conv = node.attributes.find<attr::Conv>();
  return conv != nullptr && (conv->joined || conv->winograd || conv->pruned ||
                             node.operands[0].dtype() != compute_type(node.operands[1].dtype()));
}

bool is_gemm(const Node& node) {
  if (!node.is(prim::conv)) return node.primitive->anchors == GroupKind::Gemm;
  const int64_t groups = node.as<attr::Conv>().groups;
  return groups == 1 || node.operands[0].dim(-1) != groups;
}

Value ops::matmul(Value a, Value b) {
  if (are_halves(a, b)) return cast(matmul(upcast(a), upcast(b)), a.dtype());
  require(a.rank() >= 1 && b.rank() >= 1, "a scalar has no matrix product: {} times {}", a.type(),
          b.type());
  if (b.rank() == 1) {
    const Value column = matmul(a, reshape(b, {b.dim(0), 1}));
    return reshape(column, part(column.shape(), 0, -1));
  }
  if (a.rank() == 1) {
    const Value row = matmul(reshape(a, {1, a.dim(0)}), b);
    return reshape(row, join(part(row.shape(), 0, -2), {row.dim(-1)}));
  }
  Graph& graph = a.graph();
  graph.check_equal(a.dim(-1), b.dim(-2),
                    fmt::format("inner sizes differ: {}{} times {}{}", a.dtype(),
                                placeholders(a.shape()), b.dtype(), placeholders(b.shape())),
                    join(a.shape(), b.shape()));
  // A constant depth is the one to keep: weights must stay as they are, to be packed.
  const Dim depth = b.dim(-2).is_constant() ? b.dim(-2) : a.dim(-1);
  a = conform(a, join(part(a.shape(), 0, -1), {depth}), "the left operand");
  b = conform(b, join(part(b.shape(), 0, -2), {depth, b.dim(-1)}), "the right operand");
  const Dims batch = broadcast_shapes(graph, part(a.shape(), 0, -2), part(b.shape(), 0, -2));
  a = broadcast_to(a, join(batch, part(a.shape(), -2)));
  const Dims matrix = part(b.shape(), -2);
  const bool one_matrix = product(part(b.shape(), 0, -2)) == 1;
  b = one_matrix ? reshape(b, matrix) : broadcast_to(b, join(batch, matrix));
  return graph.add(prim::matmul, {a, b}, attr::Matmul{});
}

Value ops::conv(Value x, Value weights, const Window& window, int64_t groups) {
  if (are_halves(x, weights))
    return cast(conv(upcast(x), upcast(weights), window, groups), x.dtype());
  require(x.rank() >= 3 && weights.rank() == x.rank(), "the weights {} do not fit the input {}",
          weights.type(), x.type());
  require(constants(part(weights.shape(), 0, -2)).has_value(),
          "the kernel's size must be constant, but is {}", part(weights.shape(), 0, -2));
  const Dim channels = weights.dim(-2) * groups;
  x.graph().check_equal(x.dim(-1), channels, "the input has {} channels, but the weights take {}",
                        {x.dim(-1), channels});
  attr::Conv attributes{window, groups};
  attributes.window.size = part(weights.shape(), 0, -2);
  x = conform(x, join(part(x.shape(), 0, -1), {channels}), "the input");
  return x.graph().add(prim::conv, {x, weights}, std::move(attributes));
}

Value ops::pool(Op op, Value x, const Window& window) {
  return cast(x.graph().add(prim::pool(op), {upcast(x)}, window), x.dtype());
}

}  // namespace trivet
