// The compiled part of fmt, so that the runtime can be deployed with no libfmt.
#undef FMT_SHARED
#include <fmt/format-inl.h>

// fmt's headers declare these two `extern`, and leave them to its library.
namespace fmt::detail {
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);
}  // namespace fmt::detail
