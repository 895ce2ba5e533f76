// The memory that one model has on a card.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "runtime/cuda/card.h"

namespace trivet::runtime {

/// The driver aligns all of its allocations so.
inline constexpr int64_t card_alignment = 256;

/// Allocating needs a `Card::Scope`, and throws std::bad_alloc if the card is full. Any thread may
/// call any of these, and the memory may outlive this object.
class CardMemory : public std::enable_shared_from_this<CardMemory> {
 public:
  explicit CardMemory(const Card& card) : card_(card) {}

  std::shared_ptr<std::byte> allocate(int64_t bytes);

  /// The driver takes far too long to allocate in every run, so an output's memory is kept for
  /// later ones. It serves only the same stream, which puts them after the output's last reader.
  std::shared_ptr<std::byte> allocate_output(int64_t bytes, cu::Stream stream);

  /// Host memory that the card reaches at the same address, and copies at full speed.
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) const;

  /// The most that was held at one time since the last call.
  int64_t take_peak();

 private:
  /// With the address last, so that runs find the same memory again, and their graph can stay.
  using Key = std::tuple<cu::Stream, int64_t, std::byte*>;

  struct Usage {
    std::mutex mutex;
    int64_t held = 0;
    int64_t peak = 0;

    void add(int64_t bytes);
  };

  std::shared_ptr<std::byte> take_spare(int64_t bytes, cu::Stream stream);
  void free_spares_beyond(int64_t bytes);

  const Card& card_;
  std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<std::byte>> spares_;
};

}  // namespace trivet::runtime
