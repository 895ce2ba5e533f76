// The contract between a decoder's front end and the generator. An artifact format freezes it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace trivet::generation {

/// The entry point that takes some more tokens of a text. Its states are the keys and the values.
inline constexpr std::string_view entry = "generate";

/// Its inputs, which are int64:
///
///   ids[tokens]        the next tokens
///   positions[tokens]  where they are in the text. They follow each other
///   wanted[rows]       which of them to score
///   length[1]          how long the text is as a whole
///
/// Its only output is float32[rows, vocabulary].
inline constexpr std::array<std::string_view, 4> inputs{"ids", "positions", "wanted", "length"};

/// The symbol for how many positions the states have room for.
inline constexpr std::string_view capacity = "capacity";
/// What that starts as, in a generator and in a stream. Any other value would do.
inline constexpr int64_t first_capacity = 256;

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
