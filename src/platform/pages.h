// Memory straight from the system. What cannot be had is a std::bad_alloc.
#pragma once

#include "support/memory.h"

namespace trivet {

/// Zeroed pages, huge ones where the system has them. For arenas and weights.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// Lengthens `pages` by zeros without copying them, though they may move. They are null, or came
/// from here and have no other owner. They are small pages, so only what is touched takes memory.
void extend_pages(std::shared_ptr<std::byte>& pages, size_t bytes);

/// Makes huge pages of those in the first bytes of what `extend_pages` gave, which are all in use.
/// It copies them, and is only a request.
void join_pages(const std::shared_ptr<std::byte>& pages, size_t bytes);

SharedBytes copy_to_pages(std::span<const std::byte> bytes);

/// Zeroed pages that a forked process shares with its parent.
std::shared_ptr<std::byte> allocate_shared_pages(size_t bytes);

/// Only a request: small pages work too.
void request_huge_pages(std::span<const std::byte> mapping);

/// Takes a read-only mapping of a file out of this process's memory, until it is read again.
void evict(std::span<const std::byte> mapping);

/// Gives what has been freed back to the system.
void trim_heap();

/// Puts a copy in the place of a mapped file. Other threads see either the file or the whole copy.
void replace_with_copy(std::span<const std::byte> mapping);

}  // namespace trivet
