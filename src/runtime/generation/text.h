// One text, from its prompt to its end.
#pragma once

#include <exception>
#include <optional>

#include "runtime/generation/page_pool.h"
#include "runtime/generation/prompt_lookup.h"
#include "runtime/generation/sampler.h"

namespace trivet::runtime {

/// From its first wait on, the loop's lock guards all of it but what is `delivered`.
struct Text {
  explicit Text(std::span<const int64_t> prompt)
      : tokens(prompt.begin(), prompt.end()), prompt_length(prompt.size()) {}

  /// How many tokens its cache lacks.
  size_t pending() const { return tokens.size() - cache.ids.size(); }
  /// The first token whose scores it still needs.
  size_t first_wanted() const { return sampler ? tokens.size() - 1 : scored; }
  /// Whether it should be in the next run. Otherwise it is paused.
  bool is_due() const;

  /// Makes room for as many tokens as its pages hold, so that the steps until then allocate
  /// nothing.
  void reserve();
  /// Takes the scores of a run that had so many of its pending tokens, and then its `draft`. Gives
  /// how much of that came true. What goes wrong becomes its `error`.
  size_t absorb(size_t count, const Draft& draft, std::span<float> scores, size_t vocabulary);

  bool has_news() const;
  /// Hands its reader the new tokens.
  void deliver();

  std::vector<int64_t> tokens;
  size_t prompt_length;
  Cache cache;
  Finish finish = Finish::NotYet;
  std::exception_ptr error;

  // Of one that is generated.
  std::unique_ptr<Sampler> sampler;
  std::optional<PromptLookup> lookup;
  std::span<const double> eos_ids;
  size_t limit = 0;  ///< Of its length.

  // Of one that is only scored.
  Tensor logits;
  size_t scored = 0;

  bool is_queued = false;
  bool is_awaited = false;
  int steps_ahead = 0;   ///< Of its reader.
  int64_t last_run = 0;  ///< The number of the last that it was in.

  /// Its reader's own.
  struct {
    std::vector<int64_t> ids;
    Finish finish = Finish::NotYet;
  } delivered;

 private:
  void append(int64_t id);
};

}  // namespace trivet::runtime
