// The encoding of an artifact's records.
//
// Numbers are little-endian and as wide as their type. A string, vector or map is a 32-bit count
// and then its elements; a variant is its record's `opcode` and then that. A record is the tuple
// that its `fields` function returns, so that one list serves both directions.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "support/error.h"

namespace trivet::wire {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Number = std::is_integral_v<T>;

template <class T>
concept Sequence = requires(T values) { values.resize(1); };

class Writer {
 public:
  std::vector<std::byte> bytes() && { return std::move(bytes_); }

  template <class T>
  void write(const T& value) {
    if constexpr (Number<T>) {
      bytes_.resize(bytes_.size() + sizeof value);
      std::memcpy(&bytes_[bytes_.size() - sizeof value], &value, sizeof value);
    } else if constexpr (requires { value.begin(); }) {
      write(static_cast<uint32_t>(value.size()));
      for (const auto& element : value) write(element);
    } else {
      // Listing the fields changes nothing.
      std::apply([this](const auto&... field) { (this->write(field), ...); },
                 const_cast<T&>(value).fields());
    }
  }

  template <class First, class Second>
  void write(const std::pair<First, Second>& pair) {
    write(pair.first);
    write(pair.second);
  }

  template <class... Kinds>
  void write(const std::variant<Kinds...>& variant) {
    const auto write_kind = [this](const auto& value) {
      this->write(value.opcode);
      this->write(value);
    };
    std::visit(write_kind, variant);
  }

 private:
  std::vector<std::byte> bytes_;
};

/// Throws ModelError rather than read past the end.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <class T>
  void read(T& value) {
    if constexpr (Number<T>) {
      require(sizeof value <= rest_.size(), "the artifact is damaged: a record ends early");
      std::memcpy(&value, rest_.data(), sizeof value);
      rest_ = rest_.subspan(sizeof value);
    } else if constexpr (Sequence<T>) {
      value.clear();
      for (uint32_t left = read_count(); left > 0; --left) {
        value.resize(value.size() + 1);
        read(value.back());
      }
    } else {
      std::apply([this](auto&... field) { (this->read(field), ...); }, value.fields());
    }
  }

  template <class Key, class Value>
  void read(std::map<Key, Value>& map) {
    for (uint32_t left = read_count(); left > 0; --left) {
      Key key;
      read(key);
      read(map[key]);
    }
  }

  template <class... Kinds>
  void read(std::variant<Kinds...>& variant) {
    uint8_t wanted = 0;
    read(wanted);
    require(((wanted == Kinds::opcode) || ...),
            "the artifact is damaged: a record is of unknown kind {}", wanted);
    ((wanted == Kinds::opcode ? read(variant.template emplace<Kinds>()) : void()), ...);
  }

 private:
  uint32_t read_count() {
    uint32_t count = 0;
    read(count);
    require(count <= rest_.size(), "the artifact is damaged: it counts {} items in {} bytes", count,
            rest_.size());
    return count;
  }

  std::span<const std::byte> rest_;
};

template <class T>
std::vector<std::byte> encode(const T& value) {
  Writer writer;
  writer.write(value);
  return std::move(writer).bytes();
}

template <class T>
T decode(std::span<const std::byte> bytes) {
  T value;
  Reader(bytes).read(value);
  return value;
}

}  // namespace trivet::wire
