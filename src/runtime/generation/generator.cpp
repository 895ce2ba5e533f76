#include "trivet/generator.hpp"

#include <algorithm>

#include "format/generation.h"
#include "runtime/generation/loop.h"
#include "support/error.h"

namespace trivet {

namespace {

size_t page_limit(const runtime::Decoder& decoder, const GeneratorOptions& options) {
  constexpr int64_t usual_bytes = int64_t{4} << 30;
  if (!options.cache_bytes)
    return std::max<size_t>(usual_bytes / decoder.page_bytes, runtime::pages_for(decoder.context));
  require<InputError>(
      *options.cache_bytes >= decoder.page_bytes,
      "cache_bytes should be at least {}, which holds {} tokens of this model, not {}",
      decoder.page_bytes, generation::page_length, *options.cache_bytes);
  return *options.cache_bytes / decoder.page_bytes;
}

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

void check_fit(const runtime::Decoder& decoder, size_t length, size_t page_limit) {
  const size_t pages = runtime::pages_for(length);
  require<InputError>(pages <= page_limit,
                      "the text has {} tokens, and cache_bytes has room for only {}: raise it to "
                      "{} or more",
                      length, page_limit * runtime::page_length, pages * decoder.page_bytes);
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

struct Generator::Core {
  runtime::Decoder decoder;
  size_t pages;
  std::vector<double> eos_ids = decoder.numbers(generation::key::eos_ids);
  Sampling defaults = read_defaults(decoder);
  runtime::Loop loop{decoder, pages};
};

/// It is always on the heap, where a forked child can still find the texts of other threads.
struct Generation::Core {
  Core(std::shared_ptr<Generator::Core> owner, std::span<const int64_t> prompt)
      : generator(std::move(owner)), text(prompt) {
    check_prompt(generator->decoder, prompt);
    check_fit(generator->decoder, prompt.size(), generator->pages);
  }
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core() { generator->loop.leave(text); }

  bool has_unshown() const { return shown < text.delivered.ids.size(); }
  bool is_computed() const { return text.delivered.finish != Finish::NotYet; }
  void await(const RunOptions& options) { generator->loop.await(std::array{&text}, options); }

  std::shared_ptr<Generator::Core> generator;
  runtime::Text text;
  size_t shown = 0;  ///< Of the delivered ids.
};

Generation::Generation(std::unique_ptr<Core> core) : core_(std::move(core)) {}
Generation::Generation(Generation&&) noexcept = default;
Generation& Generation::operator=(Generation&&) noexcept = default;
Generation::~Generation() = default;

std::optional<int64_t> Generation::next(const RunOptions& options) {
  if (finish() != Finish::NotYet) return std::nullopt;
  if (!core_->has_unshown()) core_->await(options);
  return core_->text.delivered.ids[core_->shown++];
}

Finish Generation::finish() const {
  return core_->has_unshown() ? Finish::NotYet : core_->text.delivered.finish;
}

std::span<const int64_t> Generation::ids() const {
  return std::span(core_->text.delivered.ids).first(core_->shown);
}

Generator::Generator(const Model& model, const GeneratorOptions& options) {
  require(
      std::ranges::count(model.info().entries, generation::entry) > 0,
      "the model cannot generate text: it lacks the entry point \"generate\", which compiling a "
      "decoder's checkpoint gives");
  const runtime::Decoder decoder(model.entry(std::string(generation::entry)).core_);
  core_.reset(new Core{decoder, page_limit(decoder, options)});
}

int64_t Generator::vocabulary() const { return core_->decoder.vocabulary; }
int64_t Generator::context() const { return core_->decoder.context; }
const Sampling& Generator::defaults() const { return core_->defaults; }
GeneratorTotals Generator::totals() const { return core_->loop.totals(); }

Generation Generator::start(std::span<const int64_t> prompt, const Sampling& sampling) const {
  auto core = std::make_unique<Generation::Core>(core_, prompt);
  runtime::Text& text = core->text;
  text.sampler = std::make_unique<runtime::Sampler>(sampling);
  // On a GPU, a token's last bits depend on how many others its run has.
  const bool is_exact =
      core_->decoder.is_paged && core_->decoder.model->executable.device().is_host();
  if (sampling.speculate && is_exact) text.lookup.emplace();
  if (!sampling.ignore_eos) text.eos_ids = core_->eos_ids;
  // The last token needs no place in the cache.
  text.limit = std::min<size_t>(length_limit(core_->decoder, std::ssize(prompt), sampling),
                                core_->pages * runtime::page_length + 1);
  if (text.limit == prompt.size()) text.finish = text.delivered.finish = Finish::Length;
  return Generation(std::move(core));
}

Generation Generator::generate(std::span<const int64_t> prompt, const Sampling& sampling,
                               const RunOptions& options) const {
  Generation text = start(prompt, sampling);
  while (text.next(options)) {
  }
  return text;
}

std::vector<Generation> Generator::generate_batch(std::span<const std::vector<int64_t>> prompts,
                                                  const Sampling& sampling,
                                                  const RunOptions& options) const {
  std::vector<Generation> texts;
  std::vector<Generation*> unfinished;
  texts.reserve(prompts.size());
  unfinished.reserve(prompts.size());
  for (const std::vector<int64_t>& prompt : prompts)
    unfinished.push_back(&texts.emplace_back(start(prompt, sampling)));
  while (!unfinished.empty()) {
    advance(unfinished, options);
    std::erase_if(unfinished, [](Generation* text) { return text->finish() != Finish::NotYet; });
  }
  return texts;
}

void Generator::advance(std::span<Generation* const> texts, const RunOptions& options) const {
  std::vector<runtime::Text*> awaited;
  bool has_news = false;
  for (const Generation* text : texts) {
    require<InputError>(text != nullptr && text->core_ && text->core_->generator == core_,
                        "a text is not one of this generator's");
    has_news |= text->core_->has_unshown();
    if (!text->core_->is_computed()) awaited.push_back(&text->core_->text);
  }
  if (!has_news && !awaited.empty()) core_->loop.await(awaited, options);
  for (const Generation* text : texts) text->core_->shown = text->core_->text.delivered.ids.size();
}

Tensor Generator::logits(std::span<const int64_t> ids, const RunOptions& options) const {
  const auto scored = std::make_unique<Generation::Core>(core_, ids);
  scored->text.logits = Tensor(DType::F32, {std::ssize(ids), vocabulary()});
  scored->await(options);
  return scored->text.logits;
}

}  // namespace trivet
