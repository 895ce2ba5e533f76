#include "ops/quant/gguf_weights.h"

#include "ops/quant/gguf.h"

namespace trivet::ops {

Value gguf_weights(Graph& graph, const Constant& bytes, std::string_view format, int64_t depth) {
  return decode_gguf(graph.constant(bytes.reshaped({bytes.size()})), format,
                     {bytes.shape()[0], depth});
}

}  // namespace trivet::ops
