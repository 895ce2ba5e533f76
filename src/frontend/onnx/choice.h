// Attributes that name one of a few choices.
#pragma once

#include <initializer_list>

#include "frontend/onnx/node.h"

namespace trivet::onnx {

/// What the attribute `name` stands for. The first of `choices` is its default.
template <class T>
T read_choice(NodeReader& node, std::string_view name,
              std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string_view given = node.text(name).value_or(choices.begin()->first);
  for (const auto& [text, meaning] : choices) {
    if (text == given) return meaning;
  }
  fail("{} cannot be {}", name, quote(given));
}

}  // namespace trivet::onnx
