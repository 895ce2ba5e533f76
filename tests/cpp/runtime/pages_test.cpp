#include "platform/pages.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace trivet::test {
namespace {

TEST(Pages, KeepTheirBytesAsTheyGrowAndAreJoined) {
  constexpr std::byte mark{7};
  std::shared_ptr<std::byte> pages;
  int64_t filled = 0;
  for (const int64_t bytes :
       {64, 100, 5000, 2 << 20, 3'000'000, 3'000'064, 9'000'000, 20'000'000}) {
    extend_pages(pages, bytes);
    EXPECT_EQ(std::count(pages.get(), pages.get() + filled, mark), filled);
    EXPECT_EQ(std::count(pages.get() + filled, pages.get() + bytes, std::byte{}), bytes - filled);
    filled = bytes / 4 * 3;
    std::fill_n(pages.get(), filled, mark);
    join_pages(pages, filled);
  }
}

}  // namespace
}  // namespace trivet::test
