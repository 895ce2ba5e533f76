// What fusion and buffer assignment ask of a back end.
#pragma once

#include <map>

#include "schedule/group.h"
#include "schedule/materialise.h"

namespace trivet {

/// How a kernel wants to find a state that is updated in place along one axis.
struct PageShape {
  int64_t axis;
  int64_t length = 1;
  /// If over 1, each matrix of a page lies in transposed strips, of so many positions each.
  int64_t strip = 1;
};

/// By id, the values that are not to be stored as dense rows.
struct Arrangements {
  std::map<size_t, int64_t> row_padding;  ///< In elements.
  std::map<size_t, Blocking> blockings;   ///< These come first.
  std::map<size_t, PageShape> pages;      ///< These count only for states.
};

class ScheduleRules {
 public:
  virtual ~ScheduleRules() = default;

  /// Whether `node` is a GEMM that the back end has a kernel template for.
  virtual bool has_gemm_for(const Node& node) const = 0;
  /// Whether attention's kernel may look up indices that turn out to be out of range.
  virtual bool attention_can_gather() const = 0;
  /// The back end's own fusion rules. Taking a value out of `materialised` joins its group to that
  /// of its reader.
  virtual void fuse_further(const Graph& /*graph*/, Materialised& /*materialised*/) const {}
  virtual Arrangements arrange(const Graph& /*graph*/, const std::vector<Group>& /*groups*/) const {
    return {};
  }
};

}  // namespace trivet
