#include "support/coerce.h"

#include <algorithm>
#include <utility>

#include "support/dtype.h"

namespace trivet {
namespace {

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <class From, class To>
Tensor convert(const Tensor& given, DType dtype) {
  constexpr bool integers = Integer<From> && Integer<To>;
  constexpr bool narrower_float =
      std::is_floating_point_v<From> && !std::is_integral_v<To> && sizeof(To) < sizeof(From);
  if constexpr (integers || narrower_float) {
    Tensor copy(dtype, given.shape());
    std::ranges::transform(given.values<From>(), copy.values<To>().begin(), [&](From value) {
      if constexpr (integers) {
        if (!std::in_range<To>(value)) {
          fail<InputError>("{} does not fit in {}", std::to_string(value), dtype_name(dtype));
        }
      }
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

}  // namespace trivet
