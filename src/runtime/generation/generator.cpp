#include "trivet/generator.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "format/generation.h"
#include "runtime/generation/decoder.h"
#include "runtime/generation/sampler.h"
#include "support/error.h"

namespace trivet {

struct Generator::Core {
  runtime::Decoder decoder;
  std::vector<double> eos_ids = decoder.numbers(generation::key::eos_ids);
  Sampling defaults;
  ForkSafeMutex mutex;
  std::list<runtime::TextCache> idle;  ///< As many as there have been texts at one time.
};

namespace {

/// Has the cache that knows most of a text, for as long as it lives.
class Lease {
 public:
  Lease(Generator::Core& generator, std::span<const int64_t> text) : generator_(generator) {
    const std::scoped_lock lock(generator.mutex);
    const auto known = [&](const runtime::TextCache& cache) { return cache.shared_length(text); };
    if (generator.idle.empty()) generator.idle.emplace_back(generator.decoder);
    held_.splice(held_.end(), generator.idle, std::ranges::max_element(generator.idle, {}, known));
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::scoped_lock lock(generator_.mutex);
    generator_.idle.splice(generator_.idle.end(), held_);
  }

  runtime::TextCache& cache() { return held_.front(); }

 private:
  Generator::Core& generator_;
  std::list<runtime::TextCache> held_;
};

Sampling read_defaults(const runtime::Decoder& decoder) {
  namespace key = generation::key;
  const int64_t most = decoder.count(key::max_new_tokens);
  return {.max_new_tokens = most > 0 ? std::optional(most) : std::nullopt,
          .temperature = decoder.number(key::temperature, 0),
          .top_k = decoder.count(key::top_k),
          .top_p = decoder.number(key::top_p, 1),
          .min_p = decoder.number(key::min_p, 0),
          .repetition_penalty = decoder.number(key::repetition_penalty, 1)};
}

void check_prompt(const runtime::Decoder& decoder, std::span<const int64_t> prompt) {
  require<InputError>(!prompt.empty(), "the prompt is empty: it needs at least one token");
  require<InputError>(std::ssize(prompt) <= decoder.context,
                      "the prompt has {} tokens, and the model's context holds only {}",
                      prompt.size(), decoder.context);
  for (size_t i = 0; i < prompt.size(); ++i) {
    require<InputError>(prompt[i] >= 0 && prompt[i] < decoder.vocabulary,
                        "token {} of the prompt has the id {}, and the model's ids are 0 to {}", i,
                        prompt[i], decoder.vocabulary - 1);
  }
}

int64_t length_limit(const runtime::Decoder& decoder, int64_t prompt, const Sampling& sampling) {
  if (sampling.max_new_tokens)
    return prompt + std::min(decoder.context - prompt, *sampling.max_new_tokens);
  const int64_t most = decoder.count(generation::key::max_length);
  if (most == 0 || most >= decoder.context) return decoder.context;
  require<InputError>(prompt < most,
                      "the prompt has {} tokens, and the checkpoint's max_length is {}: give "
                      "max_new_tokens",
                      prompt, most);
  return most;
}

}  // namespace

struct Generation::Core {
  std::shared_ptr<Generator::Core> generator;
  runtime::Sampler sampler;
  std::vector<int64_t> text;
  size_t prompt_length;
  size_t limit;  ///< Of the text's length.
  bool ignore_eos;
  Finish finish = text.size() < limit ? Finish::NotYet : Finish::Length;
  std::vector<float> scores = std::vector<float>(generator->decoder.vocabulary);
  std::optional<Lease> lease;
};

Generation::Generation(std::unique_ptr<Core> core) : core_(std::move(core)) {}
Generation::Generation(Generation&&) noexcept = default;
Generation& Generation::operator=(Generation&&) noexcept = default;
Generation::~Generation() = default;

std::optional<int64_t> Generation::next(const RunOptions& options) {
  Core& it = *core_;
  if (it.finish != Finish::NotYet) return std::nullopt;
  if (!it.lease) it.lease.emplace(*it.generator, it.text);
  it.lease->cache().score(it.text, it.scores, options);
  const int64_t id = it.sampler.pick(it.scores, it.text);
  it.text.push_back(id);
  if (it.text.size() == it.limit) it.finish = Finish::Length;
  if (!it.ignore_eos && std::ranges::count(it.generator->eos_ids, id) > 0) it.finish = Finish::Stop;
  if (it.finish != Finish::NotYet) it.lease.reset();
  return id;
}

Finish Generation::finish() const { return core_->finish; }

std::span<const int64_t> Generation::ids() const {
  return std::span(core_->text).subspan(core_->prompt_length);
}

Generator::Generator(const Model& model) {
  require(
      std::ranges::count(model.info().entries, generation::entry) > 0,
      "the model cannot generate text: it lacks the entry point \"generate\", which compiling a "
      "decoder's checkpoint gives");
  core_.reset(new Core{runtime::Decoder(model.entry(std::string(generation::entry)).core_)});
  core_->defaults = read_defaults(core_->decoder);
}

int64_t Generator::vocabulary() const { return core_->decoder.vocabulary; }
int64_t Generator::context() const { return core_->decoder.context; }
const Sampling& Generator::defaults() const { return core_->defaults; }

Generation Generator::start(std::span<const int64_t> prompt, const Sampling& sampling) const {
  check_prompt(core_->decoder, prompt);
  runtime::Sampler sampler(sampling, vocabulary());
  const size_t limit = length_limit(core_->decoder, std::ssize(prompt), sampling);
  std::unique_ptr<Generation::Core> text(new Generation::Core{core_,
                                                              std::move(sampler),
                                                              {prompt.begin(), prompt.end()},
                                                              prompt.size(),
                                                              limit,
                                                              sampling.ignore_eos});
  text->text.reserve(std::min<size_t>(limit, 1 << 20));
  return Generation(std::move(text));
}

Generation Generator::generate(std::span<const int64_t> prompt, const Sampling& sampling,
                               const RunOptions& options) const {
  Generation text = start(prompt, sampling);
  while (text.next(options)) {
  }
  return text;
}

Tensor Generator::logits(std::span<const int64_t> ids, const RunOptions& options) const {
  check_prompt(core_->decoder, ids);
  Tensor scores(DType::F32, {std::ssize(ids), vocabulary()});
  Lease(*core_, ids).cache().score(ids, scores.values<float>(), options);
  return scores;
}

}  // namespace trivet
