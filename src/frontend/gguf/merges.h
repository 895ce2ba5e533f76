// SentencePiece's scores as the merges of byte-pair encoding.
#pragma once

#include "frontend/gguf/vocabulary.h"

namespace trivet::gguf {

/// SentencePiece keeps joining the two neighbours that make the piece with the best score. These
/// merges, the first first, do the same. Each is its two halves with a space between them.
std::vector<std::string> merges_from_scores(const Vocabulary& vocabulary,
                                            const std::vector<double>& scores);

}  // namespace trivet::gguf
