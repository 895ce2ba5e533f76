// Turns a kernel's pure statements into C++ expressions. A short one that is used once, and in no
// deeper loop, is written where it is used. Any other gets a variable, just before its first use,
// so that it holds no register until then. What nothing uses is never written.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/cuda/codegen/range_analysis.h"
#include "backend/cuda/codegen/syntax.h"

namespace trivet::cuda {

/// Whether a statement only computes a value, and so can be written anywhere after its operands.
bool is_pure(const loop::Stmt& stmt);

class Expressions {
 public:
  explicit Expressions(const loop::Kernel& kernel);

  /// Lane `l` of `x`, which is of the type `lane_type(x)`.
  Expression lane(const loop::Value& x);
  /// All of `x`, in the type that the IR gives it.
  Expression whole(const loop::Value& x);

  /// 32 bits wide for an index that fits.
  DType lane_type(const loop::Value& x) const;
  const Bounds& bounds(const loop::Value& x) const { return bounds_[x.id]; }
  const loop::Stmt& definition(const loop::Value& x) const { return *values_[x.id].definition; }
  bool is_used_once(const loop::Value& x) const { return values_[x.id].uses == 1; }

  /// Makes up a name for `x`, which tells its kind.
  const std::string& name(const loop::Value& x);
  /// Lets `x` go by the name of `other`.
  void alias(const loop::Value& x, const loop::Value& other) { values_[x.id].name = name(other); }

  /// The lines so far of each block that is open, outermost first.
  std::vector<std::string> blocks{""};
  void add_line(int depth, const std::string& line);

 private:
  struct Entry {
    const loop::Stmt* definition = nullptr;
    int loops = 0;  ///< How many enclose the definition.
    int uses = 0;   ///< One that may happen many times counts twice.
    std::string name;
  };

  void count_uses(const loop::Block& block, int loops);
  void use(const loop::Value& x, int loops, bool repeatedly);
  bool goes_in_place(const loop::Value& x) const;
  const std::string& variable(const loop::Value& x);
  void declare(const loop::Value& x, const Expression& value);
  Expression element(const loop::Value& x, const std::string& position);
  Expression exact_lane(const loop::Value& x);
  Expression lane_by_lane(const loop::Stmt& stmt);
  Expression all_at_once(const loop::Stmt& stmt);
  Expression apply(const loop::Stmt& stmt);
  std::optional<Expression> negated(const loop::Value& x);
  Expression address(const loop::Stmt& stmt);

  std::vector<Bounds> bounds_;
  std::vector<Entry> values_;
  std::map<std::string_view, int> name_counts_;
};

}  // namespace trivet::cuda
