// The builder's types, as Python sees them. With these, a function of `ops` binds as it stands.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "ir/graph/graph.h"

namespace trivet::python {

/// What a `trivet.Value` holds.
struct HeldValue {
  Value value;
  nb::object graph;  ///< Keeps the node alive.
};

/// A size that is not a number.
struct HeldSize {
  Dim dim;
};

nb::object to_python(Value value);

}  // namespace trivet::python

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
namespace nanobind::detail {

/// None is the null value, which an argument must allow with `.none()`.
template <>
struct type_caster<trivet::Value> {
  NB_TYPE_CASTER(trivet::Value, const_name("trivet._value.Value"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    trivet::python::HeldValue* held = nullptr;
    if (source.is_none()) return true;
    if (!try_cast(getattr(source, "_held", none()), held) || held == nullptr) return false;
    value = held->value;
    return true;
  }

  static handle from_cpp(trivet::Value x, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return trivet::python::to_python(x).release();
  }
};

/// A size that is a number is an int.
template <>
struct type_caster<trivet::Dim> {
  NB_TYPE_CASTER(trivet::Dim, const_name("int | trivet._core.Size"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    int64_t number = 0;
    trivet::python::HeldSize* held = nullptr;
    if (try_cast(source, held, /*convert=*/false) && held != nullptr) {
      value = held->dim;
    } else if (try_cast(source, number)) {
      value = number;
    } else {
      return false;
    }
    return true;
  }

  static handle from_cpp(const trivet::Dim& d, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return (d.is_constant() ? cast(d.value()) : cast(trivet::python::HeldSize{d})).release();
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
