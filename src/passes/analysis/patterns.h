// Forms of nodes that several passes look for. A row runs along the last axis.
#pragma once

#include "ir/primitives/primitives.h"

namespace trivet {

/// Whether the node is a view of its operand. A range is a view too, of nothing.
bool views_operand(const Node& node);

/// Whether the node turns a 16-bit float into a float32.
bool is_upcast(const Node& node);

/// Whether the node is a elementwise operation of an instruction or two.
bool is_cheap_elementwise(const Node& node);

/// What `x` is elementwise work on, leaving aside operands that are broadcast, as a scale is.
Value main_operand(Value x);

bool is_pool(const Node& node);

/// Whether the node is a convolution or a pool.
bool has_window(const Node& node);

/// Whether no position of the window lies wholly in the padding.
bool always_meets_a_pixel(const Window& window);

/// For each node, whether it is a convolution or a pool, or elementwise work on the result of one.
std::vector<bool> find_layer_results(const Graph& graph);

/// For each node, whether it leaves the kernels: the caller or control flow sees it, as plain rows.
std::vector<bool> find_escaping(const Graph& graph);

/// Whether a view shows whole rows of its operand, as they are.
bool shows_whole_rows(const Node& view);

/// The float32 constant that every row of `x` is, with one element or one for each column. Null if
/// there is none.
Value row_constant(Value x);

}  // namespace trivet
