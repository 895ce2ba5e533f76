#include "runtime/card_model.h"

#include "runtime/variants.h"
#include "support/error.h"

namespace trivet::runtime {

CardModel::CardModel(const Executable& executable) : card(Card::open(executable.device())) {
  const int capability = compute_capability(executable.device());
  require<DeviceError>(capability >= least_capability(executable.variant()),
                       "the model was compiled for {}, and the {} is too old for that: it is sm_{}",
                       quote(executable.variant().target), card.name(), capability);
  const cuda::Code code = decode_cuda_code(executable.code());
  const std::vector<std::string>& names = executable.program().kernels;
  require(code.size() == names.size(), "the artifact is damaged: it has code for {} of {} kernels",
          code.size(), names.size());

  const Card::Scope scope(card);
  for (size_t i = 0; i < code.size(); ++i) kernels.emplace_back(card, code[i], names[i]);
  const std::span<const std::byte> source = executable.weights();
  weights = memory->allocate(std::ssize(source));
  if (!source.empty()) cu::driver().copy(weights.get(), source.data(), source.size(), nullptr);
  cu::driver().wait_for_stream(nullptr);
}

}  // namespace trivet::runtime
