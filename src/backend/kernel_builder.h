// What a kernel template works with: the loop IR's builder, and the group that it is making a
// kernel for.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backend/numerics.h"
#include "ir/loop/builder.h"
#include "schedule/group.h"
#include "support/memory.h"

namespace trivet {

/// An earlier launch of the same kernel, for work that its tasks cannot divide among themselves. It
/// leaves its results in memory that is the last buffer of both launches.
struct Prelude {
  /// A dim that is 1 in that launch, and 0 in the other.
  static Dim flag() { return Dim::symbol("launch.prelude", {0, 1}); }

  Dim is_used;  ///< 1 or 0. If it is, it does nearly all of the work.
  Dim tasks;
  Dim bytes;
};

struct GroupKernel {
  loop::Kernel kernel;
  std::vector<size_t> checks;  ///< For each index check, the id of its node in the group's body.
  std::optional<Prelude> prelude;
};

/// The lanes that are being computed together. At least one is always active.
struct Lanes {
  int count = 1;
  loop::Value mask;  ///< Null if all are active.
};

/// A core does not look far enough ahead to overlap the long chains of an exp or a sum by itself.
/// A vector of several registers interleaves them in the code.
inline constexpr int registers_per_long_vector = 4;

/// How many elements a cache line holds.
inline int64_t per_line(DType type) { return cache_line / static_cast<int64_t>(size_of(type)); }

/// An element in one of the kernel's buffers.
struct Location {
  loop::Value buffer;
  Dim address;
};

class KernelBuilder : public loop::Builder {
 public:
  KernelBuilder(const PlacedGroup& placed, const Numerics& numerics);
  GroupKernel finish_group(const Dim& tasks) &&;

  const Group& group() const { return placed_.group; }
  Value result() const { return group().body.outputs()[0].value; }
  std::span<const NamedValue> side_results() const {
    return std::span(group().body.outputs()).subspan(1);
  }
  const Numerics& numerics() const { return numerics_; }

  /// The index into the result for a point of the domain.
  Dims result_index(const Dims& point) const;

  /// Where `x` has its element `index`, if it is one of the group's inputs, or a view of one.
  std::optional<Location> locate(Value x, Dims index) const;
  Location locate_result(const Dims& index) const;

  /// A scalar where all lanes have the same address.
  loop::Value read(const Location& at, const Lanes& lanes);
  void write(const Location& at, const loop::Value& x, const Lanes& lanes);

  /// Writes elements of the body's output with this `number`, and takes them into its maxima.
  void write_output(size_t number, const Dims& index, const loop::Value& x, const Lanes& lanes);

  /// Gives the kernel a prelude, and returns the memory of that.
  loop::Value add_prelude(Prelude prelude, DType element);

  /// The status with which the kernel reports a bad index of `node`.
  int64_t status_for(const Node& node);

  /// Covers [begin, begin + count) with vectors, and the rest with a masked one. `body` gets the
  /// position of each lane. `count` is at most `most`.
  using VectorBody = std::function<void(const Dim&, const Lanes&)>;
  void for_vectors(const Dim& begin, const Dim& count, const Dim& most, int lanes,
                   const VectorBody& body);

  /// The same for [0, count), with long vectors as far as they go.
  void for_long_vectors(const Dim& count, int lanes, const VectorBody& body);

  /// The same for a copy of bytes, which few CPUs can mask. The last vector overlaps the one
  /// before.
  void for_overlapping_vectors(const Dim& count, int lanes, const VectorBody& body);

  /// Runs `body` for each of this call's tasks.
  void for_tasks(const Dim& tasks, const LoopBody& body);

  /// x * p / q in float32, where p and q are far from 0 and from infinity. A back end may set a way
  /// that is quicker than dividing.
  loop::Value (*times_ratio)(loop::Builder&, const loop::Value& x, const loop::Value& p,
                             const loop::Value& q) = nullptr;

 private:
  Location locate_argument(size_t number, const Dims& index) const;
  loop::Value least(DType type, int lanes);
  void take_into(const loop::Value& maxima, const loop::Value& x, const Lanes& lanes);
  /// The address of the first lane, if the lanes' elements are adjacent.
  std::optional<Dim> adjacent(const Dim& address, const Lanes& lanes);
  /// The two halves of an access, if its lanes are adjacent in runs of at least a few.
  std::optional<std::array<std::pair<Location, Lanes>, 2>> halves(const Location& at,
                                                                  const Lanes& lanes);
  /// Each lane's address, if they are all active and can be told apart while compiling.
  std::optional<Dims> each_lane(const Dim& address, const Lanes& lanes);

  const PlacedGroup& placed_;
  Numerics numerics_;
  std::vector<loop::Value> buffers_;
  /// For each running maximum, a cache line of scratch memory with this call's, lane by lane. In
  /// registers they would make a microkernel spill.
  std::vector<loop::Value> maxima_;
  std::vector<size_t> checks_;
  std::optional<Prelude> prelude_;
};

}  // namespace trivet
