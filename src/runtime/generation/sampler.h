// From the scores of all tokens to one of them.
#pragma once

#include <random>

#include "trivet/generator.hpp"

namespace trivet::runtime {

class Sampler {
 public:
  /// Throws InputError for a value that is out of its range.
  explicit Sampler(const Sampling& sampling);

  /// Changes `scores`, and allocates only the first time. Throws ModelError if they hold a NaN, or
  /// no token has a finite chance.
  int64_t pick(std::span<float> scores, std::span<const int64_t> text);

 private:
  struct Candidate {
    float weight;  ///< Its chance, over that of the likeliest.
    int32_t id;
  };

  void penalise(std::span<float> scores, std::span<const int64_t> text);
  /// Those that top_k, top_p and min_p leave.
  std::span<Candidate> narrow_down(std::span<const float> scores, float top);

  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
  std::vector<bool> is_penalised_;
};

}  // namespace trivet::runtime
