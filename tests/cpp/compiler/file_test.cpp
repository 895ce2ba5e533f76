// Output files are written whole or not at all.
#include "platform/file.h"

#include <cstdlib>
#include <filesystem>

#include "compiler/helpers.h"

namespace trivet::test {
namespace {

namespace fs = std::filesystem;

class ReplaceFile : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "trivet-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override { fs::remove_all(folder); }

  static void write(const fs::path& path, std::string_view text) {
    write_file(path, std::as_bytes(std::span(text)));
  }
  static std::string read(const fs::path& path) {
    const SharedBytes file = map_file(path);
    return {reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()};
  }
  int64_t entries() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path folder;
};

TEST_F(ReplaceFile, KeepsSymbolicLinks) {
  fs::create_directory(folder / "store");
  fs::create_symlink("store/link", folder / "latest");
  fs::create_symlink("model", folder / "store/link");
  for (const char* text : {"makes the file", "replaces it"}) {
    write(folder / "latest", text);
    EXPECT_EQ(read(folder / "store/model"), text);
    EXPECT_TRUE(fs::is_symlink(folder / "latest"));
    EXPECT_TRUE(fs::is_symlink(folder / "store/link"));
  }
}

TEST_F(ReplaceFile, RefusesALoopOfLinks) {
  fs::create_symlink("loop", folder / "loop");
  EXPECT_THROW(write(folder / "loop", "text"), FileError);
  EXPECT_EQ(entries(), 1);
}

TEST_F(ReplaceFile, LeavesNoTraceOfAFailure) {
  fs::create_directories(folder / "model/inner");
  EXPECT_THROW(write(folder / "model", "a file cannot replace a folder"), FileError);
  EXPECT_TRUE(fs::exists(folder / "model/inner"));
  EXPECT_EQ(entries(), 1);
}

TEST_F(ReplaceFile, KeepsPermissions) {
  write(folder / "model", "old");
  fs::permissions(folder / "model", fs::perms::owner_read);
  write(folder / "model", "new");
  EXPECT_EQ(read(folder / "model"), "new");
  EXPECT_EQ(fs::status(folder / "model").permissions(), fs::perms::owner_read);
}

TEST_F(ReplaceFile, TakesTheLongestName) {
  const fs::path path = folder / std::string(255, 'n');
  write(path, "text");
  EXPECT_EQ(read(path), "text");
}

}  // namespace
}  // namespace trivet::test
