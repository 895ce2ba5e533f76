#include "runtime/cuda/card_model.h"

#include "runtime/cuda/card_needs.h"
#include "support/error.h"

namespace trivet::runtime {

CardModel::CardModel(const Executable& executable) : card(Card::open(executable.device())) {
  const cuda::Code code = decode_cuda_code(executable.code());
  const std::string why =
      why_card_is_unfit(executable.device(), executable.variant(), card_needs(code));
  require<DeviceError>(why.empty(), "{}", why);
  const std::vector<std::string>& names = executable.program().kernels;
  require(code.size() == names.size(), "the artifact is damaged: it has code for {} of {} kernels",
          code.size(), names.size());

  const Card::Scope scope(card);
  for (size_t i = 0; i < code.size(); ++i) kernels.emplace_back(card, code[i], names[i]);
  const std::span<const std::byte> source = executable.weights();
  weights = memory->allocate(std::ssize(source));
  const cu::Stream stream = card.service_stream();
  if (!source.empty()) cu::driver().copy(weights.get(), source.data(), source.size(), stream);
  cu::driver().wait_for_stream(stream);
}

}  // namespace trivet::runtime
