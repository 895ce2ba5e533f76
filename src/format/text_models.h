// What the models of checkpoints tell the runtime, by the operators that their programs list.
#pragma once

namespace trivet {

/// The model skips its padding, and a sentence's answer depends on no other sentence, to the bit.
inline constexpr const char* packing_operator = "PackTokens";

}  // namespace trivet
