#include "backend/kernel_builder.h"

#include <algorithm>
#include <bit>

#include "ir/expr/shape.h"

namespace trivet {

KernelBuilder::KernelBuilder(const PlacedGroup& placed, const Numerics& numerics)
    : placed_(placed), numerics_(numerics) {
  for (const Value x : group().arguments())
    buffers_.push_back(buffer(std::ssize(buffers_), x.dtype()));
  for (const RunningMaximum& maximum : group().maxima) {
    const DType type = maximum.value.dtype();
    store(maxima_.emplace_back(scratch(type, per_line(type))), least(type, per_line(type)));
  }
}

GroupKernel KernelBuilder::finish_group(const Dim& tasks) && {
  for (size_t i = 0; i < maxima_.size(); ++i) {
    const Value maximum = group().maxima[i].value;
    const auto [buffer, address] =
        locate_argument(group().inputs.size() + side_results().size() + i, Dims(maximum.rank()));
    raise(offset(buffer, address),
          fold_lanes(Op::Max, load(maxima_[i], per_line(maximum.dtype()))));
  }
  return {std::move(static_cast<Builder&>(*this)).finish(tasks), std::move(checks_),
          std::move(prelude_)};
}

Dims KernelBuilder::result_index(const Dims& point) const {
  return substitute(group().result_index, pair_up(group().index, point));
}

std::optional<Location> KernelBuilder::locate(Value x, Dims index) const {
  while (x->role == Role::View && !x->operands.empty()) {
    index = substitute(x->definition->body->dims, pair_up(x->definition->index, index));
    x = x->operands[0];
  }
  const std::vector<NamedValue>& inputs = group().body.inputs();
  const size_t number = std::ranges::find(inputs, x, &NamedValue::value) - inputs.begin();
  if (number == inputs.size()) return std::nullopt;
  return locate_argument(number, index);
}

Location KernelBuilder::locate_result(const Dims& index) const {
  return locate_argument(buffers_.size() - 1, index);
}

Location KernelBuilder::locate_argument(size_t number, const Dims& index) const {
  return {buffers_[number], placed_.placements[number].address(index)};
}

std::optional<Dim> KernelBuilder::adjacent(const Dim& address, const Lanes& lanes) {
  const Dim first = address - lane(lanes.count);
  return is_vector(first) ? std::nullopt : std::optional(first);
}

std::optional<std::array<std::pair<Location, Lanes>, 2>> KernelBuilder::halves(const Location& at,
                                                                               const Lanes& lanes) {
  if (lanes.count <= interleaved_run || lanes.count % 2 != 0) return std::nullopt;
  const auto address_from = [&](int first, int count) {
    return substitute(at.address, {{lane(lanes.count), first + lane(count)}});
  };
  if (!adjacent(address_from(0, interleaved_run), {interleaved_run})) return std::nullopt;
  const int count = lanes.count / 2;
  const auto half = [&](int first) {
    return std::pair(Location{at.buffer, address_from(first, count)},
                     Lanes{count, lanes.mask ? extract(lanes.mask, first, count) : lanes.mask});
  };
  return std::array{half(0), half(count)};
}

std::optional<Dims> KernelBuilder::each_lane(const Dim& address, const Lanes& lanes) {
  if (lanes.mask) return std::nullopt;
  Dims addresses;
  for (int i = 0; i < lanes.count; ++i)
    addresses.push_back(substitute(address, {{lane(lanes.count), i}}));
  const bool scalar = std::ranges::none_of(addresses, [&](const Dim& d) { return is_vector(d); });
  return scalar ? std::optional(addresses) : std::nullopt;
}

loop::Value KernelBuilder::read(const Location& at, const Lanes& lanes) {
  if (!is_vector(at.address)) return load(offset(at.buffer, at.address), 1);
  if (const auto first = adjacent(at.address, lanes)) {
    return load(offset(at.buffer, *first), lanes.count, lanes.mask);
  }
  if (const auto parts = halves(at, lanes)) {
    const auto& [low, high] = *parts;
    return join_lanes(broadcast(read(low.first, low.second), low.second.count),
                      broadcast(read(high.first, high.second), high.second.count));
  }
  // Scalar loads beat a gather instruction on many cores.
  if (const auto addresses = each_lane(at.address, lanes)) {
    loop::Value vector = constant(make_scalar(at.buffer.type.element, 0), lanes.count);
    for (int i = 0; i < lanes.count; ++i) {
      vector = insert(vector, i, load(offset(at.buffer, (*addresses)[i]), 1));
    }
    return vector;
  }
  return load(offset(at.buffer, at.address), lanes.count, lanes.mask);
}

void KernelBuilder::write(const Location& at, const loop::Value& x, const Lanes& lanes) {
  const loop::Value vector = broadcast(x, lanes.count);
  if (const auto first = adjacent(at.address, lanes)) {
    store(offset(at.buffer, *first), vector, lanes.mask);
  } else if (const auto parts = halves(at, lanes)) {
    for (int first = 0; const auto& [place, half] : *parts) {
      write(place, extract(vector, first, half.count), half);
      first += half.count;
    }
  } else if (const auto addresses = each_lane(at.address, lanes)) {
    for (int i = 0; i < lanes.count; ++i)
      store(offset(at.buffer, (*addresses)[i]), extract(vector, i));
  } else {
    store(broadcast(offset(at.buffer, at.address), lanes.count), vector, lanes.mask);
  }
}

void KernelBuilder::write_output(size_t number, const Dims& index, const loop::Value& x,
                                 const Lanes& lanes) {
  write(number == 0 ? locate_result(index)
                    : locate_argument(group().inputs.size() + number - 1, index),
        x, lanes);
  for (size_t i = 0; i < maxima_.size(); ++i) {
    if (group().maxima[i].output == number) take_into(maxima_[i], x, lanes);
  }
}

loop::Value KernelBuilder::least(DType type, int lanes) {
  return constant(identity(Op::Max, type), lanes);
}

void KernelBuilder::take_into(const loop::Value& maxima, const loop::Value& x, const Lanes& lanes) {
  const DType type = maxima.type.element;
  loop::Value bits = bitcast(x, type);
  if (lanes.mask) bits = apply(Op::Select, {lanes.mask, bits, least(type, 1)});
  for (int first = 0; first < bits.type.lanes; first += per_line(type)) {
    const int count = std::min<int>(bits.type.lanes - first, per_line(type));
    const loop::Value part = count == bits.type.lanes ? bits : extract(bits, first, count);
    store(maxima, apply(Op::Max, {load(maxima, count), part}));
  }
}

loop::Value KernelBuilder::add_prelude(Prelude prelude, DType element) {
  prelude_ = std::move(prelude);
  return buffer(std::ssize(buffers_), element);
}

int64_t KernelBuilder::status_for(const Node& node) {
  if (std::ranges::count(checks_, node.id) == 0) checks_.push_back(node.id);
  return std::ranges::find(checks_, node.id) - checks_.begin() + 1;
}

void KernelBuilder::for_vectors(const Dim& begin, const Dim& count, const Dim& most, int lanes,
                                const VectorBody& body) {
  // So few elements are quicker one by one than under a mask.
  if (proves_le(most, lanes / 2)) lanes = 1;
  const Dim whole = count / lanes;
  const Dim rest = count % lanes;
  loop(0, whole, most / lanes,
       [&](const Dim& v) { body(begin + v * lanes + lane(lanes), {lanes}); });
  when_holds(rest - 1, [&] {
    const Dim last = let(whole, most / lanes + 1);
    body(begin + last * lanes + lane(lanes), {lanes, holds(rest - 1 - lane(lanes))});
  });
}

void KernelBuilder::for_long_vectors(const Dim& count, int lanes, const VectorBody& body) {
  const int wide = lanes * registers_per_long_vector;
  if (proves_le(count, wide - 1)) return for_vectors(0, count, count, lanes, body);
  loop(count / wide, [&](const Dim& v) { body(v * wide + lane(wide), {wide}); });
  for_vectors(count / wide * wide, count % wide, wide - 1, lanes, body);
}

void KernelBuilder::for_overlapping_vectors(const Dim& count, int lanes, const VectorBody& body) {
  if (!count.is_constant() || count == 0) return for_vectors(0, count, count, lanes, body);
  lanes = static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(count.value(), lanes)));
  for_vectors(0, count / lanes * lanes, count, lanes, body);
  if (count % lanes != 0) body(count - lanes + lane(lanes), {lanes});
}

void KernelBuilder::for_tasks(const Dim& tasks, const LoopBody& body) {
  const auto [first, end] = task_range(tasks);
  if (tasks != 0) loop(first, end, tasks, body);
}

}  // namespace trivet
