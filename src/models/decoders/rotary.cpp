// The frequencies are rounded where `transformers` rounds them. An angle is a position times one,
// so far into a text even their last bits show.
#include "models/decoders/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/error.h"

namespace trivet::models {
namespace {

constexpr double turn = 2 * std::numbers::pi;

class Reader {
 public:
  explicit Reader(const RotaryConfig& config)
      : config_(config),
        parameters_(config.parameters.is_null() ? Json("{}", "config.json") : config.parameters),
        theta_(parameters_["rope_theta"].number_or(config.theta)) {
    const double share = parameters_["partial_rotary_factor"].number_or(config.share);
    require(share == 1 || (config.is_phi && share < 1),
            "config.json has a \"partial_rotary_factor\" of {}, which this family cannot have",
            share);
    width_ = static_cast<int64_t>(static_cast<double>(config.head_width) * share);
    require(width_ >= 2 && width_ % 2 == 0 && width_ <= 1 << 16 && theta_ > 1,
            "config.json cannot turn {} elements in pairs, with a \"rope_theta\" of {}", width_,
            theta_);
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
    if (type == "default" || type == "dynamic")
      return {each([&](int64_t i) { return 1 / power(i); })};
    if (type == "linear") return {each([&](int64_t i) { return 1 / power(i) / factor(); })};
    if (type == "llama3") return {each([&](int64_t i) { return llama3(1 / power(i)); })};
    if (type == "yarn") return yarn();
    name.refuse(R"(one of "default", "linear", "dynamic", "llama3", "yarn" and "longrope")");
  }

 private:
  float power(int64_t pair) const {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(width_);
    return static_cast<float>(std::pow(double{static_cast<float>(theta_)}, exponent));
  }

  std::vector<float> each(const auto& frequency) const {
    std::vector<float> all;
    for (int64_t i = 0; i < width_ / 2; ++i) {
      require(std::isfinite(all.emplace_back(frequency(i))),
              "the rotary scaling in config.json gives a frequency that is not finite");
    }
    return all;
  }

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

  double yarn_magnitude() const {
    const auto grown = [&](double by) {
      return stretch() <= 1 ? 1 : 0.1 * by * std::log(stretch()) + 1;
    };
    const bool has_both = parameters_["mscale"].is_set() && parameters_["mscale_all_dim"].is_set();
    return parameters_["attention_factor"].number_or(
        has_both
            ? grown(parameters_["mscale"].number()) / grown(parameters_["mscale_all_dim"].number())
            : grown(1));
  }

  Rotary yarn() const {
    const auto pair_with = [&](const char* key, double usual) {
      const double waves = parameters_[key].is_set() ? parameters_[key].number() : usual;
      return static_cast<double>(width_) * std::log(first_context() / (waves * turn)) /
             (2 * std::log(theta_));
    };
    double low = pair_with("beta_fast", 32);
    double high = pair_with("beta_slow", 1);
    if (parameters_["truncate"].is_null() || parameters_["truncate"].flag()) {
      low = std::floor(low);
      high = std::ceil(high);
    }
    low = std::max(low, 0.0);
    high = std::min(high, static_cast<double>(width_ - 1));
    const double span = high == low ? 0.001 : high - low;
    const auto frequency = [&](int64_t i) {
      const float kept =
          1 - static_cast<float>(std::clamp((static_cast<double>(i) - low) / span, 0.0, 1.0));
      return 1 / (static_cast<float>(stretch()) * power(i)) * (1 - kept) + 1 / power(i) * kept;
    };
    return {each(frequency), yarn_magnitude()};
  }

  Rotary longrope() const {
    const auto scaled_by = [&](const Json& list) {
      const std::vector<Json> factors = list.elements();
      if (std::ssize(factors) != width_ / 2) list.refuse(fmt::format("{} numbers", width_ / 2));
      return each(
          [&](int64_t i) { return 1 / (static_cast<float>(factors[i].number()) * power(i)); });
    };
    const double usual =
        stretch() <= 1 ? 1 : std::sqrt(1 + std::log(stretch()) / std::log(first_context()));
    return {scaled_by(parameters_["short_factor"]),
            parameters_["attention_factor"].number_or(usual), scaled_by(parameters_["long_factor"]),
            static_cast<int64_t>(first_context())};
  }

  const RotaryConfig& config_;
  Json parameters_;
  double theta_;
  int64_t width_;
};

}  // namespace

Rotary read_rotary(const RotaryConfig& config) { return Reader(config).read(); }

}  // namespace trivet::models
