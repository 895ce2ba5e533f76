#include "support/coerce.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "support/dtype.h"

namespace trivet {
namespace {

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

[[noreturn]] void refuse(const std::string& value, DType dtype) {
  fail<InputError>("{} does not fit in {}", value, dtype_name(dtype));
}

/// A float may round, but not to infinity.
template <class To, class From>
bool fits(From value) {
  if constexpr (Integer<From>) {
    return std::in_range<To>(value);
  } else {
    return std::isinf(value) || !std::isinf(static_cast<ComputeType<To>>(static_cast<To>(value)));
  }
}

template <class From, class To>
Tensor convert(const Tensor& given, DType dtype) {
  constexpr bool narrower_float =
      std::is_floating_point_v<From> && !std::is_integral_v<To> && sizeof(To) < sizeof(From);
  if constexpr ((Integer<From> && Integer<To>) || narrower_float) {
    Tensor copy(dtype, given.shape());
    std::ranges::transform(given.values<From>(), copy.values<To>().begin(), [&](From value) {
      if (!fits<To>(value)) refuse(fmt::format("{}", value), dtype);
      return static_cast<To>(value);
    });
    return copy;
  } else {
    fail<InputError>("the element types differ");
  }
}

}  // namespace

Tensor coerce(const Tensor& given, DType dtype) {
  require<InputError>(given.device().is_host(), "the tensor must lie on the host");
  if (given.dtype() == dtype) return given;
  return dispatch(given.dtype(), [&]<class From>(From) {
    return dispatch(dtype, [&]<class To>(To) { return convert<From, To>(given, dtype); });
  });
}

bool is_mask(const std::string& input) { return strcasestr(input.c_str(), "mask") != nullptr; }

Tensor coerce_input(const std::string& name, const Tensor& given, DType dtype) {
  const bool counts_bools = given.dtype() == DType::Bool && is_integer(dtype) && is_mask(name);
  if (!counts_bools) return coerce(given, dtype);
  const auto owner = std::make_shared<Tensor>(given);
  return coerce({DType::U8, given.shape(), given.data(), owner, given.device()}, dtype);
}

}  // namespace trivet
