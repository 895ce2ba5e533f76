#include "passes/optimize/quantise_filters.h"

#include <algorithm>
#include <cmath>

#include "ir/primitives/quantised.h"
#include "passes/optimize/quantise_weights.h"

namespace trivet {
namespace {

// These were chosen on real ResNets, with photographs that calibration had not seen.

/// A channel's step follows its own range only with this power. The samples show the range of a
/// rare feature poorly, and the weights would be spread as widely as the steps are.
constexpr double own_share = 0.25;
constexpr double least_range = 1.0 / 64;  ///< Of the widest channel's.
/// For values beyond those of the samples. Cutting one off costs far more than coarser steps do.
constexpr double headroom = 1.25;
/// Of a weight's rounding error, to the next tap.
constexpr float carried_share = 0.8F;

/// The weights of one layer, times the steps of the channels that they meet.
class Filters {
 public:
  Filters(const Constant& weights, int64_t groups, const std::optional<ImageSteps>& image)
      : columns_(weights.shape().back()),
        channels_(weights.shape().end()[-2]),
        taps_(weights.size() / columns_ / channels_),
        per_group_(columns_ / groups),
        elements_(DType::F32, weights.shape()) {
    weights.cast(DType::F32).write(static_cast<std::byte*>(elements_.data()));
    for (int64_t k = 0; image && k < taps_ * channels_; ++k) {
      for_groups(k, [&](int64_t n, int64_t channel) { row(k)[n] *= image->steps[channel]; });
    }
  }

  Tensor scales(std::optional<int64_t> pair_limit) const {
    Tensor result(DType::F32, {columns_});
    // With an odd number of channels, it depends on the tap where pairs start.
    find_int8_scales(elements_, pair_limit, channels_ % 2 == 0 ? 2 : 1, result.values<float>());
    return result;
  }

  /// Neighbouring pixels are much alike. So each tap's error is passed on to the next tap of its
  /// channel, and they nearly cancel in the sum.
  Tensor codes(std::span<const float> scales) const {
    Tensor result(DType::I8, elements_.shape());
    std::vector<float> inverses;
    for (const float scale : scales) inverses.push_back(inverse_of(scale));
    for (int64_t c = 0; c < channels_; ++c) {
      std::vector<float> errors(columns_);
      for (int64_t k = c; k < taps_ * channels_; k += channels_) {
        const std::span to = result.values<int8_t>().subspan(k * columns_, columns_);
        for (int64_t n = 0; n < columns_; ++n) {
          const float wanted =
              std::clamp(row(k)[n] * inverses[n] + carried_share * errors[n], -127.0F, 127.0F);
          to[n] = static_cast<int8_t>(nearest_integer(wanted));
          errors[n] = wanted - to[n];
        }
      }
    }
    return result;
  }

  Tensor mean_errors(const QuantisedFilters& rounded, const ImageSteps& image) const {
    Tensor result(DType::F32, {columns_});
    const std::span errors = result.values<float>();
    const std::span scales = rounded.scales.values<float>();
    std::ranges::fill(errors, 0);
    for (int64_t k = 0; k < taps_ * channels_; ++k) {
      const std::span codes = rounded.codes.values<int8_t>().subspan(k * columns_, columns_);
      for_groups(k, [&](int64_t n, int64_t channel) {
        errors[n] += (row(k)[n] - codes[n] * scales[n]) * image.means[channel];
      });
    }
    return result;
  }

 private:
  std::span<float> row(int64_t k) const {
    return elements_.values<float>().subspan(k * columns_, columns_);
  }

  /// Calls `body` with each column, and with the channel of the image that it meets at `k`.
  void for_groups(int64_t k, const auto& body) const {
    for (int64_t first = 0, channel = k % channels_; first < columns_;
         first += per_group_, channel += channels_) {
      for (int64_t n = first; n < first + per_group_; ++n) body(n, channel);
    }
  }

  int64_t columns_;
  int64_t channels_;  ///< Of one group.
  int64_t taps_;
  int64_t per_group_;
  Tensor elements_;
};

}  // namespace

std::optional<ImageSteps> ImageSteps::of(const Tensor& statistics) {
  const int64_t channels = statistics.shape()[1];
  const auto all = [&](Statistic kind) {
    return statistics.values<float>().subspan(static_cast<int64_t>(kind) * channels, channels);
  };
  const double low = std::ranges::min(all(Statistic::Least));
  const double high = std::ranges::max(all(Statistic::Greatest));
  if (!(high - low > 1e-30)) return std::nullopt;
  // Each sign that occurs gets a code at least.
  const double zero = std::clamp<double>(std::round(UINT8_MAX * low / (low - high)),
                                         low < 0 ? 1 : 0, UINT8_MAX - (high > 0 ? 1 : 0));
  const auto step_for = [&](double least, double greatest) {
    return std::max(-least / std::max(zero, 1.0), greatest / std::max(UINT8_MAX - zero, 1.0));
  };
  const double widest = step_for(low, high);
  ImageSteps image{static_cast<int64_t>(zero)};
  for (int64_t c = 0; c < channels; ++c) {
    const double own = step_for(all(Statistic::Least)[c], all(Statistic::Greatest)[c]);
    const double step =
        headroom * widest * std::pow(std::max(own / widest, least_range), own_share);
    const double mean = all(Statistic::Mean)[c] / step;
    image.steps.push_back(static_cast<float>(step));
    image.means.push_back(static_cast<float>(mean));
  }
  return image;
}

QuantisedFilters quantise_filters(const Constant& weights, int64_t groups,
                                  const std::optional<ImageSteps>& image,
                                  std::optional<int64_t> pair_limit) {
  const Filters filters(weights, groups, image);
  QuantisedFilters rounded{.scales = filters.scales(pair_limit)};
  rounded.codes = filters.codes(rounded.scales.values<float>());
  if (image) rounded.offsets = filters.mean_errors(rounded, *image);
  return rounded;
}

}  // namespace trivet
