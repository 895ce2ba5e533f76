// The pretended cards behind the stand-in driver. Two variables shape them:
//
//     STAND_IN_CARDS    their capabilities; "90 75" by default
//     STAND_IN_MEMORY   the bytes that they have together; it is read at each allocation
//
// Work waits in its stream until somebody waits for it, and only work can touch a card's memory.
// A call that breaks one of the driver's rules ends the process.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <source_location>
#include <vector>

namespace trivet::stand_in {

void expect(bool holds, const char* rule,
            std::source_location where = std::source_location::current());

struct Stream {
  std::vector<std::function<void()>> work;
};

struct Card {
  int capability = 0;
  std::map<const Stream*, Stream> streams;  ///< By handle. The default stream's is null.

  Stream& stream(const Stream* handle);
};

std::vector<Card>& cards();

/// Does the work that waits in the stream.
void finish(Stream& stream);

/// Within a stream's work, lets `step` touch nothing on a card but the allocation that has
/// `address`, and only read that.
void reading_only(const void* address, const std::function<void()>& step);

enum class Memory { Pageable, Pinned, Card };

/// Poisoned memory that ends at a guard page, to within 16 bytes. Null if the card is full.
std::byte* allocate(Memory kind, size_t bytes);
void release(Memory kind, std::byte* memory);

/// Also checks that the range stays within its allocation.
Memory kind_of(const void* start, size_t bytes);

size_t bytes_on_cards();

}  // namespace trivet::stand_in
