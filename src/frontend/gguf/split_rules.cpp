#include "frontend/gguf/split_rules.h"

#include <fmt/format.h>

#include <map>

namespace trivet::gguf {
namespace {

constexpr const char* gpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* digit = R"(\p{N})";
constexpr const char* three_digits = R"(\p{N}{1,3})";
constexpr const char* contraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
/// A word takes one space or sign from before it.
constexpr const char* lead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* spaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

/// The kin of GPT-4's pattern.
std::string by_letters(const char* number) {
  return fmt::format(R"({}|{}\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{})", contraction, lead,
                     number, spaces);
}

/// The kin of GPT-4o's, in which a capital begins a new word.
std::string by_case(const char* number, const std::string& word_ending) {
  constexpr const char* upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  constexpr const char* lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})",
                     lead, upper, lower, word_ending, number, spaces);
}

std::map<std::string_view, SplitRule> all_rules() {
  std::map<std::string_view, SplitRule> rules;
  const auto add = [&](std::initializer_list<std::string_view> names, const SplitRule& rule) {
    for (const std::string_view name : names) rules.emplace(name, rule);
  };
  add({"gpt-2"}, {{gpt2}});
  add({"smollm", "starcoder", "refact"}, {{digit, gpt2}});
  add({"dbrx"}, {{by_letters(three_digits)}});
  // Llama 3's without its first token, as SmolLM3 has it.
  add({"smaug-bpe"}, {.patterns = {by_letters(three_digits)}, .takes_whole_words = true});
  add({"llama-bpe", "llama3", "llama-v3"},
      {.patterns = {by_letters(three_digits)}, .takes_whole_words = true, .adds_bos = true});
  add({"qwen2", "deepseek-r1-qwen"}, {.patterns = {by_letters(digit)}, .composes = true});
  add({"tekken", "pixtral"},
      {.patterns = {by_case(digit, "")}, .takes_whole_words = true, .adds_bos = true});
  add({"gpt-4o"}, {{by_case(three_digits, fmt::format("{}?", contraction))}});
  return rules;
}

}  // namespace

const SplitRule* find_split_rule(std::string_view name) {
  static const std::map<std::string_view, SplitRule> rules = all_rules();
  const auto found = rules.find(name);
  return found == rules.end() ? nullptr : &found->second;
}

}  // namespace trivet::gguf
