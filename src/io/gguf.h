// The GGUF format, in versions 2 and 3: typed metadata, a table of tensors, and then their bytes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/ggml_types.h"
#include "support/memory.h"

namespace trivet {

/// A value of the metadata, which points into its file. One that is not what its reader expects is
/// a ModelError that names the key.
class GgufValue {
 public:
  /// In the order of their ids.
  enum class Type : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, Text, List, U64, I64, F64 };

  /// One that is missing.
  explicit GgufValue(std::string key) : key_(std::move(key)) {}
  /// `bytes` are whole elements of `type`.
  GgufValue(std::string_view key, Type type, bool is_list, std::span<const std::byte> bytes)
      : key_(key), type_(type), is_list_(is_list), bytes_(bytes) {}

  const std::string& key() const { return key_; }
  bool is_null() const { return !type_; }
  bool is_list() const { return is_list_; }
  /// False if it is missing, false, 0 or empty.
  bool is_set() const;

  bool flag_or(bool otherwise) const;
  int64_t integer(int64_t least, int64_t most) const;
  /// A positive integer that is small enough for a size.
  int64_t count() const { return integer(1, INT32_MAX); }
  int64_t count_or(int64_t otherwise) const { return is_null() ? otherwise : count(); }
  /// A finite one.
  double number() const;
  double number_or(double otherwise) const { return is_null() ? otherwise : number(); }
  std::string_view text() const;
  std::string_view text_or(std::string_view otherwise) const {
    return is_null() ? otherwise : text();
  }
  /// So many finite numbers, or flags as 0 and 1.
  std::vector<double> numbers(size_t count) const;
  std::vector<std::string_view> texts() const;

  /// Throws a ModelError that says what this value should be.
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  bool is_number() const { return type_ && type_ != Type::Text && !is_list_; }
  double element(size_t position) const;

  std::string key_;
  std::optional<Type> type_;
  bool is_list_ = false;
  std::span<const std::byte> bytes_;
};

struct GgufTensor {
  const GgmlType* type;
  std::vector<int64_t> shape;  ///< Outermost first, which is the reverse of the file's order.
  SharedBytes data;
};

struct GgufFile {
  SharedBytes content;  ///< Holds what the metadata points into.
  std::map<std::string, GgufValue> metadata;
  std::map<std::string, GgufTensor> tensors;

  /// A key that is absent gives null.
  GgufValue operator[](const std::string& key) const;
};

bool is_gguf(std::span<const std::byte> content);

/// One file, which may be a part of a split model. Its errors do not name it.
GgufFile read_gguf(const SharedBytes& content);

}  // namespace trivet
