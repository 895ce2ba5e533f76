// Prompt lookup, and the choice of how much to draft. The times here are made up.
#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "runtime/generation/draft_budget.h"

namespace trivet::runtime {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Ids = std::vector<int64_t>;

Ids drafted(const Ids& text, size_t most = 3) {
  PromptLookup lookup;
  lookup.reserve(text.size());
  const Draft draft = lookup.draft(text, most);
  return {draft.ids.begin(), draft.ids.begin() + draft.length};
}

TEST(PromptLookup, TakesTheLongestMatchAndThenTheLatest) {
  EXPECT_THAT(drafted({1, 2, 3, 4, 5, 9, 2, 3, 6, 7, 1, 2, 3}), ElementsAre(4, 5, 9));
  EXPECT_THAT(drafted({1, 2, 3, 4, 5, 9, 2, 3, 6, 7, 8, 2, 3}), ElementsAre(6, 7, 8));
  EXPECT_THAT(drafted({5, 1, 2, 1, 2}, 5), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(drafted({1, 2, 3, 2}), IsEmpty());
  EXPECT_THAT(drafted({1}), IsEmpty());
  EXPECT_THAT(drafted({1, 1, 1}, 0), IsEmpty());
}

/// The time of a run of so many rows.
using Machine = std::function<double(size_t)>;

double bound_by_memory(size_t rows) { return rows == 1 ? 1 : (rows <= 4 ? 1.2 : 1.8); }
double bound_by_arithmetic(size_t rows) { return static_cast<double>(rows); }

/// Tokens for each unit of time, as `text` is generated from its first `prompt` on.
double rate(const Ids& text, size_t prompt, const Machine& machine, DraftBudget& budget) {
  PromptLookup lookup;
  lookup.reserve(text.size());
  double time = 0;
  for (size_t length = prompt; length < text.size(); ++length) {
    std::array drafts{lookup.draft(std::span(text).first(length), text.size() - length - 1)};
    budget.trim(drafts);
    const size_t rows = 1 + drafts[0].length;
    budget.record(1, rows, machine(rows));
    time += machine(rows);
    for (size_t i = 0; i < drafts[0].length && drafts[0].ids[i] == text[length]; ++i) ++length;
  }
  return static_cast<double>(text.size() - prompt) / time;
}

Ids random_text(size_t length, int words) {
  std::mt19937_64 random(length);
  Ids text(length);
  for (int64_t& id : text) id = static_cast<int64_t>(random() % words);
  return text;
}

/// The second half is the first, with a change in every 20 tokens.
Ids edited_text(size_t half) {
  Ids text = random_text(half, 5000);
  for (size_t i = 0; i < half; ++i) text.push_back(i % 20 == 0 ? 5000 + i : text[i]);
  return text;
}

TEST(DraftBudget, GainsOnAnEditedText) {
  DraftBudget budget;
  EXPECT_GT(rate(edited_text(500), 500, bound_by_memory, budget), 2);
}

TEST(DraftBudget, LosesLittleWhereMatchesDoNotGoOn) {
  for (const auto machine : {bound_by_memory, bound_by_arithmetic}) {
    DraftBudget budget;
    EXPECT_GT(rate(random_text(1000, 30), 500, machine, budget), 0.98);
  }
}

TEST(DraftBudget, LosesLittleWhereRowsAreDearAndNoticesWhenThatEnds) {
  DraftBudget budget;
  EXPECT_GT(rate(edited_text(2000), 2000, bound_by_arithmetic, budget), 0.98);
  EXPECT_GT(rate(edited_text(2000), 2000, bound_by_memory, budget), 2);
}

TEST(DraftBudget, GivesTheRowsOfABatchToTheLikeliestDrafts) {
  const Draft sure{7, {}, {0.99, 0.98, 0.97, 0.96, 0.95, 0.94, 0.93}};
  const Draft doubtful{2, {}, {0.1, 0.01}};
  std::array drafts{doubtful, sure, Draft()};
  DraftBudget().trim(drafts);
  EXPECT_EQ(drafts[0].length, 0);
  EXPECT_EQ(drafts[1].length, 5);
}

}  // namespace
}  // namespace trivet::runtime
