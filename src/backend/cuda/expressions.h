// Turns a kernel's pure statements into C++ expressions. A value that is used once is written where
// it is used. Any other gets a variable, just before its first use, so that it holds no register
// until then. What nothing uses is never written.
#pragma once

#include <string>
#include <vector>

#include "backend/cuda/facts.h"

namespace trivet::cuda {

/// Whether a statement only computes a value, and so can be written anywhere after its operands.
bool is_pure(const loop::Stmt& stmt);

class Expressions {
 public:
  explicit Expressions(const loop::Kernel& kernel);

  /// Lane `l` of `x`, which is of the type `lane_type(x)`.
  std::string lane(const loop::Value& x, int nesting = 0);
  /// The same, converted to the type that the IR gives it.
  std::string exact_lane(const loop::Value& x);
  /// All of `x`, in the type that the IR gives it.
  std::string whole(const loop::Value& x);

  /// 32 bits wide for an index that fits.
  DType lane_type(const loop::Value& x) const;
  const Facts& facts(const loop::Value& x) const { return facts_[x.id]; }
  const loop::Stmt& definition(const loop::Value& x) const { return *definitions_[x.id]; }

  /// The lines so far of each block that is open, outermost first.
  std::vector<std::string> blocks{""};
  void add_line(int depth, const std::string& line);

 private:
  void count_uses(const loop::Block& block);
  void use(const loop::Value& x, int times);
  std::string variable(const loop::Value& x);
  std::string lane_by_lane(const loop::Stmt& stmt, int nesting);
  std::string all_at_once(const loop::Stmt& stmt);
  std::string apply(const loop::Stmt& stmt, int nesting);
  std::string address(const loop::Stmt& stmt, int nesting);

  std::vector<Facts> facts_;
  std::vector<const loop::Stmt*> definitions_;
  std::vector<int> uses_;
  std::vector<bool> declared_;
};

inline std::string name_of(const loop::Value& x) { return "v" + std::to_string(x.id); }

}  // namespace trivet::cuda
