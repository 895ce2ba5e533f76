// Packed batches: the sentences of a padded batch, laid end to end as the rows of one matrix.
#pragma once

#include "models/layers/choices.h"
#include "models/layers/network.h"
#include "ops/nn/attention.h"

namespace trivet::models {

/// Reads the option `padding`. A GPU is left its padding unless asked, since it would have to stop
/// and count the tokens, and so is the graph executor, which takes no size from data.
bool skips_padding(Choices& choices, const CompileOptions& options, bool usually);

/// Each sentence keeps its positions from the first that is needed to the last. Padding between
/// those stays, for the mask to hide. So does all of a sentence that has nothing else, and thus the
/// answers are those of the padded batch, whatever the mask.
class Packing {
 public:
  /// `needed` has bools as [batch, length]. With `from_start`, no padding on the left is skipped.
  Packing(Network& net, Value needed, bool from_start);

  /// [batch, length, ...] as [1, total, ...].
  Value pack(Value x) const;
  /// The opposite. Padding gets copies of its sentence's nearest row.
  Value unpack(Value x) const;
  /// [batch] as [total].
  Value for_each_token(Value x) const;
  /// `options`, with each query kept to its own sentence.
  ops::AttentionOptions keep_apart(ops::AttentionOptions options) const;

  // As int64 [total].
  Value positions;
  // As int64 [batch].
  Value begins;  ///< The first row of each sentence.
  Value ends;

 private:
  Value places_;  ///< Of the rows, in the flattened batch.
  Value owners_;
  Value rows_;  ///< Of the positions, as [batch, length].
};

}  // namespace trivet::models
