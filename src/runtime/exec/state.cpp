#include "runtime/exec/state.h"

#include <algorithm>

#include "platform/pages.h"
#include "runtime/exec/inputs.h"
#include "runtime/exec/run.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/join.h"

namespace trivet::runtime {
namespace {

int64_t bytes_of(DType dtype, const std::vector<int64_t>& shape) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const int64_t length : shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes) || bytes > max_allocation || bytes < 0)
      throw std::bad_alloc();
  }
  return bytes;
}

}  // namespace

std::byte* State::Memory::at_least(Run& run, int64_t wanted) {
  if (start && wanted <= bytes) return start.get();
  const int64_t longer = std::max(wanted, cache_line);
  run.engine().extend(start, bytes, longer);
  bytes = longer;
  return start.get();
}

void State::bind(Run& run) {
  require<InputError>(!is_spoilt_,
                      "an earlier run failed while it was changing the state: reset the stream");
  // All start before any binds, since they go by the inputs' symbols alone.
  for (size_t i = 0; is_fresh_ && i < slots_.size(); ++i) start(run, program_.states[i], slots_[i]);
  for (size_t i = 0; i < slots_.size(); ++i) {
    bind_shape(program_.states[i], slots_[i], run.workspace.symbols);
    run.workspace.buffers[program_.states[i].now.buffer] = slots_[i].now.start.get();
  }
  if (lengthened_) run.workspace.symbols[lengthened_->first] = lengthened_->second;
}

void State::start(Run& run, const StateSlot& form, Slot& slot) const {
  if (!slot.keeps_memory) slot = {};
  slot.shape.clear();
  for (const DimRegister size : form.first_shape)
    slot.shape.push_back(size_at_start(program_, run.workspace.symbols, size));
  const int64_t bytes = bytes_of(form.now.dtype, slot.shape);
  std::byte* memory = slot.now.at_least(run, bytes);
  if (!form.first) return;
  require(program_.buffers[*form.first].bytes == bytes,
          "the artifact's program is invalid: {} has no first value", quote(form.now.name));
  run.engine().copy(memory, run.workspace.buffers[*form.first], bytes);
}

void State::bind_shape(const StateSlot& form, const Slot& slot, std::span<int64_t> symbols) const {
  for (size_t axis = 0; axis < slot.shape.size(); ++axis) {
    const DimRegister size = form.now.shape[axis];
    if (size < symbols.size() && symbols[size] == unset_symbol) symbols[size] = slot.shape[axis];
    const int64_t wanted = size_at_start(program_, symbols, size);
    if (wanted == slot.shape[axis]) continue;
    fail<InputError>(
        "the state {} has the shape [{}], but this run needs {} along axis {}: reset the stream, "
        "or use another",
        quote(form.now.name), join_sizes(slot.shape), wanted, axis);
  }
}

std::byte* State::reserve(Run& run, BufferRegister buffer, int64_t bytes) {
  const auto is_it = [&](const StateSlot& form) { return form.next.buffer == buffer; };
  const auto form = std::ranges::find_if(program_.states, is_it);
  Slot& slot = slots_[form - program_.states.begin()];
  Memory& own = form->update == Update::Replace ? slot.next : slot.now;
  // Doubling makes growth rare. On the host, pages that are never touched cost nothing.
  if (bytes > own.bytes && !lengthened_) bytes = std::max(bytes, 2 * own.bytes);
  std::byte* memory = own.at_least(run, bytes);
  // A fresh state starts anew in any case.
  is_spoilt_ |= form->update == Update::Overwrite && !is_fresh_;
  return memory;
}

void State::finish(std::span<const int64_t> sizes) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].next_shape.clear();
    for (const DimRegister size : program_.states[i].next.shape)
      slots_[i].next_shape.push_back(sizes[size]);
  }
}

void State::commit() {
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].shape = slots_[i].next_shape;
    if (program_.states[i].update == Update::Replace) std::swap(slots_[i].now, slots_[i].next);
  }
  is_fresh_ = is_spoilt_ = false;
}

void State::settle(double share) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const auto bytes = static_cast<double>(bytes_of(program_.states[i].now.dtype, slots_[i].shape));
    join_pages(slots_[i].now.start, static_cast<size_t>(share * bytes));
  }
}

void State::reset() {
  for (Slot& slot : slots_) slot = {};
  is_fresh_ = true;
  is_spoilt_ = false;
  lengthened_.reset();
}

void State::rewind() {
  for (size_t i = 0; i < slots_.size(); ++i) {
    const StateSlot& form = program_.states[i];
    slots_[i].keeps_memory = form.update != Update::Replace && is_float(form.now.dtype);
  }
  is_fresh_ = true;
  is_spoilt_ = false;
}

bool has_growing_state(const Program& program) {
  return std::ranges::any_of(
      program.states, [](const StateSlot& state) { return state.now.shape != state.next.shape; });
}

}  // namespace trivet::runtime
