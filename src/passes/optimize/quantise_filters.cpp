#include "passes/optimize/quantise_filters.h"

#include <algorithm>
#include <cmath>

#include "ir/primitives/quantised.h"
#include "passes/optimize/quantise_weights.h"

namespace trivet {
namespace {

double knob(const char* name, double usual) { return getenv(name) ? atof(getenv(name)) : usual; }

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
      for (int64_t n = 0; n < columns_; ++n) row(k)[n] *= image->steps[channel(k, n)];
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
    const float share = knob("DIFF", 0.8);
    for (int64_t c = 0; c < channels_; ++c) {
      std::vector<float> errors(columns_);
      for (int64_t k = c; k < taps_ * channels_; k += channels_) {
        const std::span to = result.values<int8_t>().subspan(k * columns_, columns_);
        for (int64_t n = 0; n < columns_; ++n) {
          const float wanted = std::clamp(row(k)[n] * inverses[n] + share * errors[n], -127.0F, 127.0F);
          to[n] = static_cast<int8_t>(nearest_integer(wanted));
          errors[n] = wanted - to[n];
        }
      }
    }
    return result;
  }

  /// It takes the channels to be independent, and the error of each rounded input to be uniform.
  void assess(QuantisedFilters& rounded, const ImageSteps& image) const {
    rounded.offsets = Tensor(DType::F32, {columns_});
    std::vector<double> offsets(columns_);
    double signal = 0;
    double noise = 0;
    for (int64_t k = 0; k < taps_ * channels_; ++k) {
      for (int64_t n = 0; n < columns_; ++n) {
        const int64_t c = channel(k, n);
        const double weight = row(k)[n];
        const double error = weight - rounded.codes.values<int8_t>()[k * columns_ + n] * double{rounded.scales.values<float>()[n]};
        offsets[n] += error * image.means[c];
        signal += weight * weight * image.variances[c];
        noise += weight * weight * std::min(image.variances[c], 1.0F / 12) + error * error * image.variances[c];
      }
    }
    for (auto& x : offsets) x *= knob("BIAS", 1);
    std::ranges::copy(offsets, rounded.offsets.values<float>().begin());
    rounded.loss = signal > 0 ? noise / signal : 0;
  }

 private:
  std::span<float> row(int64_t k) const { return elements_.values<float>().subspan(k * columns_, columns_); }
  int64_t channel(int64_t k, int64_t column) const {
    return (per_group_ == columns_ ? 0 : column / per_group_ * channels_) + k % channels_;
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
  const double zero = std::clamp<double>(std::round(UINT8_MAX * low / (low - high)), low < 0 ? 1 : 0, UINT8_MAX - (high > 0 ? 1 : 0));
  const auto step_for = [&](double least, double greatest) {
    return std::max(-least / std::max(zero, 1.0), greatest / std::max(UINT8_MAX - zero, 1.0));
  };
  const double widest = step_for(low, high);
  ImageSteps image{static_cast<int64_t>(zero)};
  for (int64_t c = 0; c < channels; ++c) {
    // Half way to the widest channel's step, a narrow one has room for what the samples lacked, and
    // the weights are not spread as widely as the ranges are.
    const double own = step_for(all(Statistic::Least)[c], all(Statistic::Greatest)[c]);
    const double step = widest * std::min(knob("CAP", 9), std::pow(std::max(own / widest, knob("FLOOR", 1. / 64)), knob("ALPHA", 0.5)) * knob("ROOM", 1));
    const double mean = all(Statistic::Mean)[c] / step;
    image.steps.push_back(static_cast<float>(step));
    image.means.push_back(static_cast<float>(mean));
    image.variances.push_back(static_cast<float>(std::max(all(Statistic::MeanSquare)[c] / step / step - mean * mean, 0.0)));
  }
  return image;
}

QuantisedFilters quantise_filters(const Constant& weights, int64_t groups,
                                  const std::optional<ImageSteps>& image,
                                  std::optional<int64_t> pair_limit) {
  const Filters filters(weights, groups, image);
  QuantisedFilters rounded{.scales = filters.scales(knob("PAIR", 1) ? pair_limit : std::nullopt)};
  rounded.codes = filters.codes(rounded.scales.values<float>());
  if (image) filters.assess(rounded, *image);
  return rounded;
}

}  // namespace trivet
