#include "io/npz.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <list>

#include "io/npy.h"
#include "io/source_files.h"
#include "platform/file.h"
#include "support/error.h"

namespace trivet {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr std::string_view suffix = ".npy";

/// Deflate cannot shrink anything by more.
constexpr uint64_t max_compression = 1032;

Source own(zip_source_t* source) {
  if (source == nullptr) throw std::bad_alloc();
  return {source, zip_source_free};
}

/// Null if the source holds no archive. The archive takes a reference of its own to the source.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

/// An archive, and the file that it reads from.
struct OpenArchive {
  SharedBytes file;
  Archive archive;
};

/// Reads a member from its start.
ReadBytes member_reader(const std::shared_ptr<const OpenArchive>& open, const zip_stat_t& entry) {
  require<InputError>(entry.size / max_compression <= open->file.bytes.size(),
                      "it claims {} bytes, more than the file can hold", entry.size);
  zip_file_t* opened = zip_fopen_index(open->archive.get(), entry.index, 0);
  if (opened == nullptr) throw InputError(zip_strerror(open->archive.get()));
  const std::shared_ptr<zip_file_t> member(opened, [open](zip_file_t* x) { zip_fclose(x); });
  return [member, left = entry.size](std::span<std::byte> bytes) mutable {
    const auto read_some = [&](std::span<std::byte> some) {
      const zip_int64_t count = zip_fread(member.get(), some.data(), some.size());
      if (count < 0) fail<InputError>("it is damaged: {}", zip_file_strerror(member.get()));
      return count;
    };
    require<InputError>(read_some(bytes) == std::ssize(bytes), "it is cut off");
    left -= bytes.size();
    // libzip compares the checksum when it meets the end.
    std::array<std::byte, 1> beyond{};
    require<InputError>(left > 0 || read_some(beyond) == 0, "it is longer than it claims");
  };
}

std::string array_name(std::string file) {
  if (has_ending(file, suffix)) file.resize(file.size() - suffix.size());
  return file;
}

ReadBytes lone_reader(const SharedBytes& file) {
  return [file, rest = file.bytes](std::span<std::byte> bytes) mutable {
    std::ranges::copy(rest.first(bytes.size()), bytes.begin());
    rest = rest.subspan(bytes.size());
  };
}

/// `header` and `tensor` must outlast the archive.
void add_member(zip_t* archive, const std::string& name, std::string& header,
                const Tensor& tensor) {
  const std::array<zip_buffer_fragment_t, 2> parts{
      {{reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
       {static_cast<zip_uint8_t*>(tensor.data()), tensor.bytes()}}};
  const Source source = own(zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0));
  const std::string file = name + std::string(suffix);
  const zip_int64_t index = zip_file_add(archive, file.c_str(), source.get(), ZIP_FL_OVERWRITE);
  if (index < 0) fail<Error>("cannot store {}: {}", quote(name), zip_strerror(archive));
  zip_source_keep(source.get());
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
}

std::vector<std::byte> content_of(zip_source_t* source) {
  zip_stat_t status{};
  invariant(zip_source_stat(source, &status) == 0 && zip_source_open(source) == 0,
            "an archive in memory does not open");
  std::vector<std::byte> bytes(status.size);
  const zip_int64_t count = zip_source_read(source, bytes.data(), bytes.size());
  zip_source_close(source);
  invariant(count == std::ssize(bytes), "an archive in memory is cut off");
  return bytes;
}

/// Calls `take` with each array's name, once its header has been read.
void for_arrays(const std::string& path,
                const std::function<void(const std::string&, ArrayStream&)>& take) {
  const SharedBytes file = read_source_file(path);
  require<InputError>(!file.bytes.empty(), "{} is empty, not an .npz file", quote(path));
  const auto open = std::make_shared<const OpenArchive>(
      file,
      open_archive(own(zip_source_buffer_create(file.bytes.data(), file.bytes.size(), 0, nullptr)),
                   ZIP_RDONLY));
  zip_t* archive = open->archive.get();
  const bool is_lone = archive == nullptr && has_ending(path, suffix);
  require<InputError>(archive != nullptr || is_lone,
                      "{} is cut off, or not an .npz file: write one with numpy.savez",
                      quote(path));
  for (zip_int64_t i = 0; i < (is_lone ? 1 : zip_get_num_entries(archive, 0)); ++i) {
    zip_stat_t entry{.size = file.bytes.size()};
    require<InputError>(is_lone || zip_stat_index(archive, i, 0, &entry) == 0, "{} is damaged",
                        quote(path));
    const std::string name =
        array_name(is_lone ? std::filesystem::path(path).filename().string() : entry.name);
    try {
      ArrayStream array(entry.size, is_lone ? lone_reader(file) : member_reader(open, entry));
      take(name, array);
    } catch (const InputError& error) {
      fail<InputError>("{}: {}{}", quote(path),
                       is_lone ? "" : fmt::format("array {}: ", quote(name)), error.what());
    }
  }
}

}  // namespace

NamedTensors read_npz(const std::string& path) {
  return watching_sources([&] {
    NamedTensors arrays;
    for_arrays(path,
               [&](const std::string& name, ArrayStream& x) { arrays[name] = x.take(x.shape()); });
    return arrays;
  });
}

std::map<std::string, ArrayStream> stream_npz(const std::string& path) {
  std::map<std::string, ArrayStream> arrays;
  for_arrays(path, [&](const std::string& name, const ArrayStream& x) {
    arrays.insert_or_assign(name, x);
  });
  return arrays;
}

// The archive is made in memory: given a path, libzip would rename over even a pipe or a device.
void write_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& arrays) {
  std::list<std::string> headers;
  const Source memory = own(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  Archive archive = open_archive(memory, ZIP_TRUNCATE);
  if (!archive) throw std::bad_alloc();
  for (const auto& [name, tensor] : arrays) {
    add_member(archive.get(), name, headers.emplace_back(npy_header(tensor)), tensor);
  }
  if (zip_close(archive.get()) != 0) {
    fail<Error>("cannot write {}: {}", quote(path), zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // Closing has freed it.
  write_file(path, content_of(memory.get()));
}

}  // namespace trivet
