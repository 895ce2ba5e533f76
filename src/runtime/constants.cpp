#include "runtime/constants.h"

#include <algorithm>
#include <cstring>

#include "platform/thread_pool.h"
#include "support/coerce.h"
#include "support/error.h"
#include "support/join.h"

namespace trivet::runtime {
namespace {

using Slots = std::map<std::string, BufferRegister>;

/// The variant as an artifact of its own holds it, with no other's weights between its own.
struct LoneVariant {
  explicit LoneVariant(const Executable& executable) : variant(executable.variant()) {
    for (Buffer& buffer : variant.program.buffers) {
      if (buffer.kind != Buffer::Kind::Weight) continue;
      buffer.offset = round_up(weight_bytes, cache_line);
      weight_bytes = buffer.offset + buffer.bytes;
    }
  }

  Variant variant;
  int64_t weight_bytes = 0;
};

/// How weights are packed, and what is folded into them, depends on the code. So a name ends in the
/// code's fingerprint, and another model's constants are refused even where their shapes would fit.
Slots find_slots(const Executable& executable) {
  const uint64_t code = executable.fingerprint();
  const std::vector<Buffer>& buffers = executable.program().buffers;
  Slots slots;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].kind != Buffer::Kind::Weight) continue;
    slots.emplace(fmt::format("p{}_{:08x}", slots.size(), code >> 32), i);
  }
  return slots;
}

Tensor view(const Executable& executable, BufferRegister index, std::shared_ptr<const void> owner) {
  const Buffer& slot = executable.program().buffers[index];
  auto* weights = const_cast<std::byte*>(executable.weights().data());
  return {slot.dtype, slot.shape, weights + slot.offset, std::move(owner)};
}

Tensor fitted(const std::string& name, const Tensor& given, const Buffer& slot) {
  require<InputError>(given.shape() == slot.shape,
                      "the constant {} has the shape [{}], but the model has [{}]", quote(name),
                      join_sizes(given.shape()), join_sizes(slot.shape));
  try {
    return coerce(to_device(given, {}), slot.dtype);
  } catch (const InputError& error) {
    fail<InputError>("the constant {} has the type {}, but the model has {}: {}", quote(name),
                     dtype_name(given.dtype()), dtype_name(slot.dtype), error.what());
  }
}

void check_names(const Executable& executable, const Slots& slots, const NamedTensors& given) {
  std::vector<std::string> known;
  std::vector<std::string> missing;
  for (const auto& [name, slot] : slots) {
    known.push_back(name);
    if (!given.contains(name)) missing.push_back(name);
  }
  for (const auto& [name, tensor] : given) {
    require<InputError>(
        slots.contains(name),
        "{} is not among the model's constants: {}. Those of another compilation do "
        "not fit, and a weight of the source is replaced by compiling with params",
        quote(name), list_names(known));
  }
  require<InputError>(missing.empty() || !executable.lacks_weights(),
                      "the model was saved without its constants, and these were not given: {}",
                      list_names(missing));
}

}  // namespace

NamedTensors constants(const Executable& executable, const std::shared_ptr<const void>& owner) {
  NamedTensors views;
  if (executable.lacks_weights()) return views;
  executable.check_weights();
  for (const auto& [name, slot] : find_slots(executable))
    views.emplace(name, view(executable, slot, owner));
  return views;
}

bool are_its_own(const Executable& executable, const NamedTensors& given) {
  const Slots slots = find_slots(executable);
  return !executable.lacks_weights() && std::ranges::all_of(given, [&](const auto& entry) {
    const auto& [name, tensor] = entry;
    if (!slots.contains(name)) return false;
    const Tensor own = view(executable, slots.at(name), nullptr);
    return own.data() == tensor.data() && own.dtype() == tensor.dtype() &&
           own.shape() == tensor.shape();
  });
}

SharedBytes with_constants(const Executable& executable, const NamedTensors& given) {
  const Slots slots = find_slots(executable);
  check_names(executable, slots, given);
  // The copies get a checksum of their own, which would hide any damage.
  if (given.size() < slots.size()) executable.check_weights();
  const LoneVariant lone(executable);
  std::vector<std::pair<int64_t, Tensor>> placed;
  for (const auto& [name, index] : slots) {
    const Buffer& slot = lone.variant.program.buffers[index];
    const auto found = given.find(name);
    placed.emplace_back(slot.offset, found == given.end() ? view(executable, index, nullptr)
                                                          : fitted(name, found->second, slot));
  }
  const ArtifactPart part{lone.variant, executable.code(), lone.weight_bytes};
  const auto write = [&](std::byte* weights) {
    parallel_for(std::ssize(placed), [&](int64_t i) {
      const auto& [offset, tensor] = placed[i];
      if (tensor.bytes() > 0) std::memcpy(weights + offset, tensor.data(), tensor.bytes());
    });
  };
  return build_artifact({part}, write, executable.metadata());
}

SharedBytes without_constants(const Executable& executable) {
  return build_artifact(
      {{LoneVariant(executable).variant, executable.code()}}, [](std::byte*) {},
      executable.metadata());
}

}  // namespace trivet::runtime
