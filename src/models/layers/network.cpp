#include "models/layers/network.h"

#include <array>
#include <bit>
#include <cmath>

#include "ir/primitives/builder.h"

namespace trivet::models {
namespace {

/// FNV-1a. Unlike std::hash, it is the same everywhere.
uint64_t hash_name(const std::string& name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : name) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

/// SplitMix64.
uint64_t next_bits(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Sixteen bits are plenty for a weight, so one draw makes four.
void fill_uniform(float* values, int64_t count, uint64_t state, Interval range) {
  const auto low = static_cast<float>(range.low);
  const auto step = static_cast<float>((range.high - range.low) / 0xffff);
  const auto draw = [&](float* to, int64_t length) {
    const auto parts = std::bit_cast<std::array<uint16_t, 4>>(next_bits(state));
    for (int64_t i = 0; i < length; ++i) to[i] = low + step * static_cast<float>(parts[i]);
  };
  for (int64_t i = 0; i < count / 4; ++i) draw(values + 4 * i, 4);
  draw(values + count / 4 * 4, count % 4);
}

Constant made_up(const std::string& name, const std::vector<int64_t>& shape, Interval range) {
  const int64_t count = product(to_dims(shape)).value();
  const auto fill = [count, seed = hash_name(name), range](std::byte* values) {
    fill_uniform(reinterpret_cast<float*>(values), count, seed, range);
  };
  return {DType::F32, shape, fill};
}

}  // namespace

Interval weight_range(int64_t fan_in, double gain) {
  const double bound = std::sqrt(3 * gain / static_cast<double>(fan_in));
  return {-bound, bound};
}

void Network::layer(const std::string& name, const std::string& op) {
  graph_.set_source({name, op});
  ++graph_.origin.operators[op];
}

Network::Weight Network::read(const std::string& name, const std::vector<int64_t>& shape,
                              Interval range) {
  if (reader_) return reader_(graph_, name, shape);
  return checkpoint_ ? checkpoint_->read(name, shape) : made_up(name, shape, range);
}

Value Network::weight(const std::string& name, const std::vector<int64_t>& shape, Interval range) {
  const std::string& own = ties_.contains(name) ? ties_.at(name) : name;
  Value& value = weights_[own];
  if (!value) {
    const Weight stored = read(own, shape, range);
    const auto* elements = std::get_if<Constant>(&stored);
    value = elements != nullptr ? declarations_.weight(own, *elements) : std::get<Value>(stored);
  }
  return ops::upcast(value);
}

void Network::tie(const std::string& name, const std::string& source) {
  if (!checkpoint_ || checkpoint_->tie(name, source)) ties_[name] = source;
}

Graph Network::finish(const std::vector<NamedValue>& outputs) && {
  declarations_.finish();
  graph_.set_source({});
  for (const auto& [name, value] : outputs) graph_.output(name, value);
  return std::move(graph_);
}

}  // namespace trivet::models
