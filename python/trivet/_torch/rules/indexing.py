"""Reading and writing at positions that are data."""

from collections.abc import Sequence
from typing import Any

from trivet._torch.rules.table import (
    Call,
    as_vector,
    compute_type,
    is_float,
    ops,
    product,
    require,
    rule,
    type_of,
)
from trivet._value import Size, Value

_Indices = Sequence[Value | None]
_REDUCTIONS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul"}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


def _masks_as_bools(indices: _Indices) -> list[Value | None]:
    return [x if x is None or type_of(x) != "uint8" else ops.cast(x, "bool") for x in indices]


def _from_the_front(indices: Value, x: Value) -> Value:
    """`x`, unless an index is negative. Only a subscript counts those from the end."""
    return ops.refuse_where(indices < 0, "an index is negative", x)


def _take(call: Call, table: Value, indices: Value, axis: int) -> Value:
    trailing = table.ndim - 1 - axis % table.ndim
    spread = ops.reshape(indices, [*indices.shape, *[1] * trailing])
    return _from_the_front(spread, ops.take(table, indices, axis))


@rule("embedding")
def embedding(call: Call, table: Value, indices: Value, *_: Any) -> Value:
    return _take(call, table, indices, 0)


@rule("index_select")
def index_select(call: Call, x: Value, axis: int, indices: Value) -> Value:
    return ops.reshape(_take(call, as_vector(x), ops.reshape(indices, [-1]), axis), call.shape)


@rule("gather")
def gather(call: Call, x: Value, axis: int, indices: Value, sparse_grad: bool = False) -> Value:
    found = ops.gather_elements(as_vector(x), as_vector(indices), axis)
    return _from_the_front(indices, ops.reshape(found, indices.shape))


@rule("one_hot")
def one_hot(call: Call, classes: Value, count: Size) -> Value:
    every = ops.range(call.graph, 0, call.shape[-1], 1)
    # Looking a class up refuses one that is out of range.
    return ops.apply("equal", [_take(call, every, classes, 0)[..., None], every])


@rule("index.Tensor", "_unsafe_index")
def index(call: Call, x: Value, indices: _Indices) -> Value:
    return ops.subscript(x, _masks_as_bools(indices))


@rule("index_put", "_unsafe_index_put")
def index_put(call: Call, x: Value, indices: _Indices, updates: Value, adds: bool) -> Value:
    op = "add" if adds else None
    return ops.assign(call.value(x), _masks_as_bools(indices), call.value(updates), op)


@rule("nonzero")
def nonzero(call: Call, x: Value) -> Value:
    return ops.transpose(ops.nonzero(x), [1, 0])


@rule("masked_select")
def masked_select(call: Call, x: Value, mask: Value) -> Value:
    spread = as_vector(ops.apply("select", [mask, x, x]))
    return ops.subscript(spread, [ops.broadcast_to(mask, spread.shape)])


@rule("masked_scatter")
def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    x, mask = ops.broadcast_to(x, call.shape), ops.broadcast_to(mask, call.shape)
    counts = ops.scan("add", ops.cast(ops.reshape(mask, [-1]), "int64"), 0)
    taken = ops.take(ops.reshape(source, [-1]), ops.relu(counts - 1), 0)
    return ops.apply("select", [mask, ops.reshape(taken, x.shape), x])


def _count_before(edges: Value, x: Value, right: bool) -> Value:
    """Where `x` belongs in the sorted last axis of `edges`. A NaN goes last."""
    rows = edges if edges.ndim == 1 else edges[..., None, :]
    beyond = rows > x[..., None] if right else rows >= x[..., None]
    return ops.cast(~beyond, "int64").sum(-1)


@rule("searchsorted")
def searchsorted(
    call: Call,
    edges: Value,
    x: Any,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    out_int32: bool = False,
) -> Value:
    common = call.common_type
    in_order = edges if sorter is None else gather(call, edges, -1, sorter)
    edges, x = (ops.cast(call.value(each, common), compute_type(common)) for each in (in_order, x))
    return _count_before(edges, x, right or side == "right")


@rule("bucketize")
def bucketize(call: Call, x: Any, edges: Value, **options: Any) -> Value:
    return searchsorted(call, edges, x, **options)


@rule("repeat_interleave.Tensor")
def repeated_positions(call: Call, counts: Value, output_size: Size | None = None) -> Value:
    counts = ops.cast(counts, "int64")
    total = ops.read_size(counts.sum())
    call.sizes.check(1 - ops.read_size(ops.cast(counts < 0, "int64").sum()), "a count is negative")
    if output_size is not None:
        call.sizes.check_equal(total, output_size, "the counts add up to {}, but output_size is {}")
    steps = ops.range(call.graph, 0, total if output_size is None else output_size, 1)
    return _count_before(ops.scan("add", counts, 0), steps, right=True)


def _updates(call: Call, source: Any, indices: Value) -> Value:
    """One for each index. A tensor may have more."""
    updates = call.value(source)
    for axis in range(updates.ndim):
        updates = ops.narrow(updates, axis, 0, indices.shape[axis])
    return ops.broadcast_to(updates, indices.shape)


@rule("scatter")
def scatter(
    call: Call, x: Value, axis: int, indices: Value, source: Any, reduce: str | None = None
) -> Value:
    op = _REDUCTIONS[reduce] if reduce else None
    indices = as_vector(indices)
    updates = _from_the_front(indices, _updates(call, source, indices))
    return ops.reshape(ops.scatter(as_vector(call.value(x)), indices, updates, axis, op), x.shape)


@rule("scatter_add")
def scatter_add(call: Call, x: Value, axis: int, indices: Value, source: Value) -> Value:
    return scatter(call, x, axis, indices, source, "sum")


@rule("scatter_reduce")
def scatter_reduce(
    call: Call,
    x: Value,
    axis: int,
    indices: Value,
    source: Value,
    reduce: str,
    include_self: bool = True,
) -> Value:
    if not include_self:
        # Any one of a place's updates is neutral for its extremes.
        neutral = {"add": 0, "mul": 1}.get(_REDUCTIONS[reduce], source)
        x = scatter(call, x, axis, indices, neutral)
    total = scatter(call, x, axis, indices, source, reduce)
    if reduce != "mean":
        return total
    counts = scatter(call, call.filled(include_self, x.shape), axis, indices, 1, "sum")
    counts = ops.clip(counts, call.value(1), None)
    return total / counts if is_float(total) else total // counts


def _for_each_element(indices: Value, axis: int, source: Value) -> Value:
    """A vector of indices for whole slices, as `scatter` takes it."""
    source = as_vector(source)
    trailing = [1] * (source.ndim - 1 - axis % source.ndim)
    return ops.broadcast_to(ops.reshape(indices, [product(indices.shape), *trailing]), source.shape)


@rule("index_copy")
def index_copy(call: Call, x: Value, axis: int, indices: Value, source: Value) -> Value:
    return scatter(call, x, axis, _for_each_element(indices, axis, source), source)


@rule("index_add")
def index_add(
    call: Call, x: Value, axis: int, indices: Value, source: Value, alpha: Any = 1
) -> Value:
    scaled = source if alpha == 1 else call.value(source) * call.value(alpha)
    return scatter_add(call, x, axis, _for_each_element(indices, axis, source), scaled)


@rule("index_reduce")
def index_reduce(
    call: Call, x: Value, axis: int, indices: Value, source: Value, reduce: str, **options: Any
) -> Value:
    places = _for_each_element(indices, axis, source)
    return scatter_reduce(call, x, axis, places, source, reduce, **options)


@rule("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    table: Value,
    indices: Value,
    offsets: Value,
    scale_gradients: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    has_last_offset: bool,
    padding: int | None = None,
) -> list[Value]:
    require(not any(map(call.uses, (1, 2, 3))), "only its first result is supported")
    count = call.shape[0]
    indices, offsets = ops.cast(indices, "int64"), ops.cast(offsets, "int64")
    begun = offsets[None, :] <= ops.range(call.graph, 0, indices.shape[0], 1)[:, None]
    bags = ops.cast(begun, "int64").sum(1) - 1
    if padding is not None and padding >= 0:
        # What belongs to no bag goes to one more, which is cut off.
        is_padding = ops.apply("equal", [indices, call.value(padding, "int64")])
        bags = ops.apply("select", [is_padding, call.value(count, "int64"), bags])
    rows = ops.cast(_take(call, table, indices, 0), compute_type(call.dtype))
    if weights is not None:
        rows *= call.value(weights)[:, None]
    empty = call.filled(0, [count + 1, rows.shape[1]])
    places = ops.broadcast_to(bags[:, None], rows.shape)
    reduce = ("sum", "mean", "amax")[mode]
    return [ops.narrow(scatter_reduce(call, empty, 0, places, rows, reduce, False), 0, 0, count)]
