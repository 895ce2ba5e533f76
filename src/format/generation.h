// The contract between a decoder's front end and the generator. An artifact format freezes it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace trivet::generation {

/// The entry point that takes some more tokens of some texts. Its states are the keys and the
/// values, in a pool of pages that all texts share.
inline constexpr std::string_view entry = "generate";

/// How many positions a page has.
inline constexpr int64_t page_length = 256;

/// Its inputs, which are int64:
///
///   ids[tokens]        the next tokens of each text, one text after another
///   positions[tokens]  where each is in its text
///   wanted[rows]       which of them to score
///   lengths[tokens]    how long its text is as a whole
///   starts[tokens]     where the pages of its text start among the `pages`
///   pages[pages]       the pages of each text, as far as it has tokens, one text after another
///
/// Its only output is float32[rows, vocabulary].
inline constexpr std::array<std::string_view, 6> inputs{"ids",     "positions", "wanted",
                                                        "lengths", "starts",    "pages"};
enum Input : uint8_t { Ids, Positions, Wanted, Lengths, Starts, Pages };

/// The first decoders took one text, whose positions followed each other in states of its own.
/// `length` had one element.
inline constexpr std::array<std::string_view, 4> unpaged_inputs{"ids", "positions", "wanted",
                                                                "length"};

/// The symbol for how many positions the states have room for, in whole pages. It starts as one.
inline constexpr std::string_view capacity = "capacity";

/// Keys of the artifact's metadata. Their values are decimal numbers, with spaces between them.
namespace key {
inline constexpr const char* context = "generation.context";
inline constexpr const char* eos_ids = "generation.eos_ids";
/// The keys of a text that is longer than this are not those of its shorter beginnings.
inline constexpr const char* short_context = "generation.short_context";
inline constexpr const char* max_new_tokens = "generation.max_new_tokens";
/// The limit of a text with its prompt, where there is none of its new tokens.
inline constexpr const char* max_length = "generation.max_length";
inline constexpr const char* temperature = "generation.temperature";
inline constexpr const char* top_k = "generation.top_k";
inline constexpr const char* top_p = "generation.top_p";
inline constexpr const char* min_p = "generation.min_p";
inline constexpr const char* repetition_penalty = "generation.repetition_penalty";
}  // namespace key

}  // namespace trivet::generation
