// Artifacts. Their code is never loaded: it is as trusted as a program, and here it is noise.
#include "format/artifact.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "driver/program/listing.h"
#include "readers/fuzzing.h"
#include "runtime/model.h"

namespace trivet::test {
namespace {

/// Writes the right checksums, so that what lies behind them is reached. docs/reference/artifact.md
/// has the layout. Throws std::out_of_range where the file ends.
class Sealer {
 public:
  explicit Sealer(std::string& file) : file_(file) {}

  void seal() {
    constexpr size_t version_byte = 8;
    constexpr size_t table_section = 12;
    at_ = table_section;
    at_ = take<uint64_t>();
    const bool is_format_1 = file_.at(version_byte) == 1;
    if (!is_format_1) skip_strings(take<uint32_t>());
    for (auto variants = take<uint32_t>(); variants > 0; --variants) {
      skip_strings(is_format_1 ? 2 : 3);
      skip_strings(take<uint32_t>());
      for (int section = 0; is_format_1 && section < 3; ++section) seal_section();
      if (!is_format_1) seal_tagged_sections();
    }
    if (!is_format_1) seal_tagged_sections();
    at_ = table_section;
    seal_section();
  }

 private:
  template <class T>
  T take() {
    T value{};
    if (file_.copy(reinterpret_cast<char*>(&value), sizeof value, at_) < sizeof value)
      throw std::out_of_range("the file ends");
    at_ += sizeof value;
    return value;
  }

  void skip_strings(uint32_t count) {
    for (; count > 0; --count) at_ += take<uint32_t>();
  }

  void seal_tagged_sections() {
    for (auto count = take<uint32_t>(); count > 0; --count) {
      skip_strings(1);
      seal_section();
    }
  }

  /// No section here is longer than one block.
  void seal_section() {
    const auto offset = take<uint64_t>();
    const std::string_view bytes = std::string_view(file_).substr(offset, take<uint64_t>());
    const uint64_t block = XXH3_64bits(bytes.data(), bytes.size());
    const uint64_t checksum = XXH3_64bits(&block, bytes.empty() ? 0 : sizeof block);
    take<uint64_t>();
    std::memcpy(&file_[at_ - sizeof checksum], &checksum, sizeof checksum);
  }

  std::string& file_;
  size_t at_ = 0;
};

void inspect(const Model& model) {
  SizeValues dims;
  for (const TensorInfo& input : model.inputs()) {
    for (const Size& size : input.shape) {
      if (const auto* name = std::get_if<std::string>(&size)) dims[*name] = 3;
    }
  }
  try {
    // The cost comes from a plan, which launches nothing. With the VM it would come from a run.
    if (model.info().needs_vm.empty()) allowing_refusal([&] { model.cost(dims); });
  } catch (const std::bad_alloc&) {  // A plan refuses so, before allocating, what no machine has.
  }
  const NamedTensors constants = model.constants();
  for (const auto& [name, tensor] : constants) touch(tensor);
  model.without_constants().with_constants(constants);
}

}  // namespace

void read_file(std::string_view file) {
  allowing_refusal([&] { check_all_sections(bytes_of(file)); });
  allowing_refusal([&] {
    const ArtifactContents contents = read_artifact(bytes_of(file));
    to_text(contents.variant.program);
    allowing_refusal([&] { decode_cuda_code(contents.code); });
    inspect(open_artifact({bytes_of(file)}, {}));
  });
}

/// Nearly all that matters is in the table and the program, which come first. Most mutations change
/// a number in place, so that the sections stay where they are.
std::string mutate(std::string file, std::mt19937& random) {
  const int64_t number = telling_number(random);
  const size_t width = size_t{1} << random() % 4;
  if (file.size() <= width || random() % 3 == 0) {
    file = mutate_bytes(std::move(file));
  } else {
    const size_t reach = std::min(file.size() - width, size_t{256} << random() % 8);
    std::memcpy(&file[random() % reach], &number, width);
  }
  try {
    Sealer(file).seal();
  } catch (const std::out_of_range&) {  // A file that is cut off is a case too.
  }
  return file;
}

}  // namespace trivet::test
