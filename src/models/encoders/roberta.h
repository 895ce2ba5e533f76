// The part of RoBERTa that MPNet kept.
#pragma once

#include "models/encoders/bert.h"

namespace trivet::models::roberta {

/// A token with the id `padding` takes that row of the table, and the others count on from there.
/// The mask plays no part.
Value embed_counted_positions(const TextModel& model, int64_t width, int64_t padding);

}  // namespace trivet::models::roberta
