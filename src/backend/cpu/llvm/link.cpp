#include "backend/cpu/llvm/link.h"

#include <lld/Common/Driver.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "format/kernel_abi.h"
#include "platform/file.h"
#include "support/error.h"

LLD_HAS_DRIVER(elf)

namespace trivet::cpu {
namespace {

/// LLD reads and writes only files.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    llvm::SmallString<128> made;
    if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("trivet", made)) {
      throw FileError("cannot make a temporary folder to link in; check TMPDIR: " + error.message(),
                      error.value());
    }
    path_ = made.c_str();
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

void check_imports(const std::string& object) {
  const auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile({object, "kernel"}));
  for (const llvm::object::SymbolRef& symbol : file->symbols()) {
    if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Undefined) == 0) continue;
    const std::string_view name = llvm::cantFail(symbol.getName());
    if (std::ranges::count(kernel_imports, name) == 0) bug(fmt::format("a kernel calls {}", name));
  }
}

void run_lld(const std::vector<std::string>& arguments) {
  static std::mutex one_at_a_time;  // LLD keeps its state in globals.
  const std::scoped_lock lock(one_at_a_time);
  std::vector<const char*> argv;
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  if (lld::lldMain(argv, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    bug("linking failed: " + messages);
  }
}

}  // namespace

std::string link_objects(const std::vector<std::string>& objects) {
  const TemporaryFolder folder;
  const std::string output = folder.file("kernels.so");
  std::vector<std::string> arguments{"ld.lld",      "-shared", "--threads=1", "-z",
                                     "noexecstack", "-o",      output};
  for (const std::string& object : objects) {
    check_imports(object);
    arguments.push_back(folder.file(fmt::format("{}.o", arguments.size())));
    write_file(arguments.back(), std::as_bytes(std::span(object)));
  }
  run_lld(arguments);
  const SharedBytes linked = map_file(output);
  return {reinterpret_cast<const char*>(linked.bytes.data()), linked.bytes.size()};
}

}  // namespace trivet::cpu
