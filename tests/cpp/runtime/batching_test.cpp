// Texts that share a generator, with the orders of events that only a poll can bring about.
#include <gmock/gmock.h>

#include <future>

#include "trivet/error.hpp"
#include "trivet/generator.hpp"

namespace trivet::test {
namespace {

using testing::ElementsAreArray;
using Ids = std::vector<int64_t>;

const Sampling sampling{
    .max_new_tokens = 40, .temperature = 1, .seed = 1, .ignore_eos = true, .speculate = false};

struct Interrupt {};

Ids prompt(size_t length, int64_t step) {
  Ids ids(length);
  for (size_t i = 0; i < length; ++i) ids[i] = static_cast<int64_t>(i + 1) * step % 251;
  return ids;
}

class Batching : public testing::Test {
 protected:
  /// Finishes the text, and compares it with that of a fresh generator.
  void expect_as_alone(Generation& text, const Ids& prompt) const {
    while (text.next()) {
    }
    const Generation alone = Generator(model).generate(prompt, sampling);
    EXPECT_THAT(Ids(text.ids().begin(), text.ids().end()), ElementsAreArray(alone.ids()));
  }

  Model model = load(FIXTURES "/format2/paged_decoder.trivet");
  Generator generator{model};
};

TEST_F(Batching, GivesEachTextWhatItGivesAloneAlsoWithoutPages) {
  const std::vector prompts{prompt(300, 1), prompt(1, 2), prompt(250, 3), prompt(310, 1)};
  for (const Model& each : {model, load(FIXTURES "/format2/decoder.trivet")}) {
    model = each;
    const int64_t page = [&] {
      const Generator probe(model);
      probe.logits(Ids{1});
      return probe.totals().cache_bytes;
    }();
    for (const int64_t pages : {2, 3, 100}) {
      std::vector texts = Generator(model, {pages * page}).generate_batch(prompts, sampling);
      for (size_t i = 0; i < prompts.size(); ++i) expect_as_alone(texts[i], prompts[i]);
    }
  }
}

TEST_F(Batching, KeepsATextFlowingBesideALongPromptThatAShortOneOvertakes) {
  Generation flowing = generator.start(prompt(5, 1), sampling);
  Generation slow = generator.start(prompt(950, 2), sampling);
  Generation quick = generator.start(prompt(20, 3), sampling);
  flowing.next();
  while (slow.ids().empty()) generator.advance(std::array{&flowing, &slow, &quick});
  EXPECT_GE(quick.ids().size(), 950 / 128);
  EXPECT_EQ(flowing.ids().size(), quick.ids().size() + 1);
  expect_as_alone(slow, prompt(950, 2));
}

TEST_F(Batching, LetsAChatsNextTurnOvertakeALongPrompt) {
  generator.generate(prompt(600, 3), sampling);
  Generation slow = generator.start(prompt(950, 2), sampling);
  Generation turn = generator.start(prompt(610, 3), sampling);
  generator.advance(std::array{&slow, &turn});
  EXPECT_EQ(turn.ids().size(), 1);
  EXPECT_TRUE(slow.ids().empty());
  expect_as_alone(turn, prompt(610, 3));
}

TEST_F(Batching, RunsAPausedTextOnlyALittleAhead) {
  Generation paused = generator.start(prompt(5, 1), sampling);
  paused.next();
  generator.generate(prompt(5, 2), sampling);
  EXPECT_EQ(generator.totals().tokens, 5 + 2 + 5 + 39);
  EXPECT_EQ(paused.ids().size(), 1);
  expect_as_alone(paused, prompt(5, 1));
}

TEST_F(Batching, LetsATextBeDestroyedWhileItIsInARun) {
  std::optional<Generation> doomed = generator.start(prompt(5, 1), sampling);
  doomed->next();
  Generation text = generator.start(prompt(9, 2), sampling);
  text.next({.poll = [&] { doomed.reset(); }});
  Generation heir = generator.start(prompt(8, 1), sampling);
  expect_as_alone(heir, prompt(8, 1));
  expect_as_alone(text, prompt(9, 2));
}

TEST_F(Batching, GoesOnWhenTheLeaderOrAFollowerIsInterrupted) {
  Generation first = generator.start(prompt(300, 1), sampling);
  Generation second = generator.start(prompt(7, 2), sampling);
  std::promise<void> follows;
  std::future<void> follower;
  const auto follow = [&] {
    EXPECT_THROW(second.next({.poll = [] { throw Interrupt(); }}), Interrupt);
    std::once_flag once;
    second.next({.poll = [&] { std::call_once(once, [&] { follows.set_value(); }); }});
  };
  const auto lead = [&] {
    follower = std::async(std::launch::async, follow);
    follows.get_future().wait();
    throw Interrupt();
  };
  EXPECT_THROW(first.next({.poll = lead}), Interrupt);
  follower.get();
  EXPECT_EQ(generator.totals().tokens, 7);
  expect_as_alone(first, prompt(300, 1));
  expect_as_alone(second, prompt(7, 2));
}

TEST_F(Batching, RefusesACallFromItsOwnRunAndAnotherGeneratorsText) {
  const RunOptions calling{.poll = [&] { generator.logits(Ids{1}); }};
  EXPECT_THROW(generator.logits(Ids{1}, calling), InputError);
  Generation text = Generator(model).start(Ids{1}, sampling);
  EXPECT_THROW(generator.advance(std::array{&text}), InputError);
}

}  // namespace
}  // namespace trivet::test
