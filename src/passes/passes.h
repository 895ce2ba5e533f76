// The graph passes, one to a file. Each takes a graph without dead nodes, and may leave some.
#pragma once

#include "ir/graph/graph.h"
#include "target/target.h"

namespace trivet {

/// Replaces what depends only on constants. Small values are computed now. Large ones become lazy
/// constants where a streaming routine can make them, and are otherwise left to run with the model.
Graph fold_constants(const Graph& graph);

/// Composes views, and applies the algebra that changes no bit of any result.
Graph simplify(const Graph& graph);

/// Merges equal nodes, and small constants of equal value.
Graph cse(const Graph& graph);

/// Moves the transposes that follow convolutions and pools down the graph, so that images stay
/// channels-last. `simplify` then cancels them against those before the next convolution.
Graph choose_layouts(const Graph& graph);

/// Adds a pad to the padding of the convolution or pool after it, if both fill with the same.
Graph fold_pads(const Graph& graph);

/// Needs folded constants. Moves elementwise work with constants above the concats and views
/// between it and the convolutions or pools that it follows, which can then do it as they store.
Graph hoist_epilogues(const Graph& graph);

/// Needs folded scales. Exchanges an average pool and a 1x1 convolution, where that saves work,
/// and moves a max pool before a concat of channels.
Graph move_pools(const Graph& graph);

/// Needs folded constants. Moves a constant scale per column, such as a batch norm's, into the
/// weights of the matmul or convolution before it, and merges the biases around it.
Graph fold_batch_norms(const Graph& graph);

/// Where all the users of a value read the same slice of it, computes only that slice, and so on up
/// the graph.
Graph push_down_slices(const Graph& graph);

/// Has GEMMs and gathers read their large weights in 16 bits: those that the model has so,
/// and the float32 constants that can be rounded to `half`, if that is given, without overflowing.
Graph downcast_weights(const Graph& graph, std::optional<DType> half);

/// For a GPU, after all merging. Has GEMMs read both operands in 16 bits, and windows their
/// input: what the model has so, and whatever else is rounded to `half`, if that is given.
Graph downcast_activations(const Graph& graph, std::optional<DType> half);

/// Needs folded constants. Joins the groups of a convolution until each fills a vector. The zeros
/// that keep them apart take only lanes that were idle, but let a NaN or an infinity through.
Graph join_groups(const Graph& graph, const Target& target);

/// Needs folded constants. Transforms the weights of the convolutions that a CPU does sooner by
/// Winograd's method, for the form that costs least.
Graph choose_winograd(const Graph& graph, const Target& target);

/// Needs folded constants. Marks the large matmuls that follow a relu, and may have one row, as
/// `sparse`, with a width to pack in. That row's zeros skip their weights, even infinite ones.
Graph skip_zeros(const Graph& graph, const Target& target);

/// Needs folded constants. Packs the constant weights of GEMMs for the target's tile.
Graph pack_weights(const Graph& graph, const Target& target);

/// Needs `pack` nodes that are not yet folded. Where the rows of a matmul are a flattened
/// transpose, such as a channels-last image, reorders its weights instead.
Graph absorb_flattens(const Graph& graph);

/// Needs packed weights. Makes one matmul of those that read the same input, such as a layer's
/// query, key and value, where none would lose an epilogue other than its bias.
Graph fuse_horizontally(const Graph& graph);

/// Copies each output that is an input, a constant or an earlier output, since every output is
/// stored in a buffer of its own.
Graph separate_outputs(const Graph& graph);

}  // namespace trivet
