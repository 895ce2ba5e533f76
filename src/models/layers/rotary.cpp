// The frequencies are rounded where `transformers` rounds them. An angle is a position times one,
// so far into a text even their last bits show.
#include "models/layers/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"
#include "support/error.h"

namespace trivet::models {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// The inverse of a pair's frequency.
float power(const RotaryBase& base, int64_t pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(base.width);
  return static_cast<float>(std::pow(double{static_cast<float>(base.theta)}, exponent));
}

std::vector<float> each_pair(const RotaryBase& base, const auto& frequency) {
  std::vector<float> all;
  for (int64_t i = 0; i < base.width / 2; ++i) all.push_back(frequency(i, power(base, i)));
  return all;
}

class Reader {
 public:
  explicit Reader(const RotaryConfig& config)
      : config_(config),
        parameters_(config.parameters.is_null() ? Json("{}", "config.json") : config.parameters),
        base_{.theta = parameters_["rope_theta"].number_or(config.theta)} {
    const double share = parameters_["partial_rotary_factor"].number_or(config.share);
    require(share == 1 || (config.is_phi && share < 1),
            "config.json has a \"partial_rotary_factor\" of {}, which this family cannot have",
            share);
    base_.width = static_cast<int64_t>(static_cast<double>(config.head_width) * share);
    require(base_.is_valid(),
            "config.json cannot turn {} elements in pairs, with a \"rope_theta\" of {}",
            base_.width, base_.theta);
    for (const char* key : {"mrope_section", "full_attention", "sliding_attention"})
      require(parameters_[key].is_null(), "config.json sets {}, which is not supported",
              quote(key));
  }

  Rotary read() const {
    const Json name = parameters_[parameters_.has("rope_type") ? "rope_type" : "type"];
    const std::string type = name.is_null() ? "default" : name.text();
    if (type == "longrope" || (config_.is_phi && (type == "su" || type == "yarn")))
      return longrope();
    // Dynamic scaling starts only past the context.
    if (type == "default" || type == "dynamic") return {base_.frequencies()};
    if (type == "linear") return {base_.frequencies(factor())};
    if (type == "llama3")
      return {each_pair(base_, [&](int64_t, float power) { return llama3(1 / power); })};
    if (type == "yarn") return yarn();
    name.refuse(R"(one of "default", "linear", "dynamic", "llama3", "yarn" and "longrope")");
  }

 private:
  float factor() const { return static_cast<float>(parameters_["factor"].number()); }

  double first_context() const {
    const Json own = parameters_["original_max_position_embeddings"];
    const Json& given = config_.first_context.is_null() ? own : config_.first_context;
    return static_cast<double>(given.is_null() ? config_.context : given.count());
  }

  double stretch() const {
    return parameters_["factor"].number_or(static_cast<double>(config_.context) / first_context());
  }

  /// Slows the long waves down, keeps the short ones, and blends those between.
  float llama3(float frequency) const {
    const double low = parameters_["low_freq_factor"].number();
    const double high = parameters_["high_freq_factor"].number();
    const double waves = first_context() * frequency / turn;
    if (waves < low) return frequency / factor();
    if (waves > high) return frequency;
    const auto kept = static_cast<float>((waves - low) / (high - low));
    return (1 - kept) * frequency / factor() + kept * frequency;
  }

  double yarn_magnitude(const Yarn& yarn) const {
    const Json own = parameters_["mscale"];
    const Json all = parameters_["mscale_all_dim"];
    return parameters_["attention_factor"].number_or(
        own.is_set() && all.is_set() ? yarn.magnitude(own.number()) / yarn.magnitude(all.number())
                                     : yarn.magnitude());
  }

  Rotary yarn() const {
    Yarn yarn{stretch(), first_context()};
    if (parameters_["beta_fast"].is_set()) yarn.beta_fast = parameters_["beta_fast"].number();
    if (parameters_["beta_slow"].is_set()) yarn.beta_slow = parameters_["beta_slow"].number();
    if (!parameters_["truncate"].is_null()) yarn.truncates = parameters_["truncate"].flag();
    return {base_.frequencies(yarn), yarn_magnitude(yarn)};
  }

  Rotary longrope() const {
    const auto scaled_by = [&](const Json& list) {
      const std::vector<Json> factors = list.elements();
      const int64_t pairs = base_.width / 2;
      if (std::ssize(factors) != pairs) list.refuse(fmt::format("{} numbers", pairs));
      return each_pair(base_, [&](int64_t i, float power) {
        return 1 / (static_cast<float>(factors[i].number()) * power);
      });
    };
    const double usual =
        stretch() <= 1 ? 1 : std::sqrt(1 + std::log(stretch()) / std::log(first_context()));
    return {scaled_by(parameters_["short_factor"]),
            parameters_["attention_factor"].number_or(usual), scaled_by(parameters_["long_factor"]),
            static_cast<int64_t>(first_context())};
  }

  const RotaryConfig& config_;
  Json parameters_;
  RotaryBase base_;
};

}  // namespace

bool Rotary::is_finite() const {
  const auto is_number = [](float x) { return std::isfinite(x); };
  return std::ranges::all_of(frequencies, is_number) &&
         std::ranges::all_of(long_frequencies, is_number);
}

double Yarn::magnitude(double growth) const {
  return factor <= 1 ? 1 : 0.1 * growth * std::log(factor) + 1;
}

std::vector<float> RotaryBase::frequencies(double factor) const {
  return each_pair(*this,
                   [&](int64_t, float power) { return 1 / power / static_cast<float>(factor); });
}

std::vector<float> RotaryBase::frequencies(const Yarn& yarn) const {
  const auto pair_with = [&](double waves) {
    return static_cast<double>(width) * std::log(yarn.first_context / (waves * turn)) /
           (2 * std::log(theta));
  };
  double low = pair_with(yarn.beta_fast);
  double high = pair_with(yarn.beta_slow);
  if (yarn.truncates) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, static_cast<double>(width - 1));
  const double span = high == low ? 0.001 : high - low;
  return each_pair(*this, [&](int64_t i, float power) {
    const float kept =
        1 - static_cast<float>(std::clamp((static_cast<double>(i) - low) / span, 0.0, 1.0));
    return 1 / (static_cast<float>(yarn.factor) * power) * (1 - kept) + 1 / power * kept;
  });
}

Turns Rotary::turns(Value positions, Value text_length) const {
  const auto constant = [&](const std::vector<float>& values) {
    const Tensor tensor(DType::F32, {std::ssize(values)});
    std::ranges::copy(values, tensor.values<float>().begin());
    return ops::constant(positions.graph(), tensor);
  };
  Value speeds = constant(frequencies);
  if (!long_frequencies.empty()) {
    const Value lengths = ops::unsqueeze(text_length, {-1});
    const Value is_long = ops::less(ops::dim_like(lengths, short_context), lengths);
    speeds = ops::select(is_long, constant(long_frequencies), speeds);
  }
  const Value angles = ops::unsqueeze(ops::cast(positions, DType::F32), {1}) * speeds;
  return {ops::cos(angles) * magnitude, ops::sin(angles) * magnitude};
}

Rotary read_rotary(const RotaryConfig& config) {
  Rotary rotary = Reader(config).read();
  require(rotary.is_finite(),
          "the rotary scaling in config.json gives a frequency that is not finite");
  return rotary;
}

}  // namespace trivet::models
