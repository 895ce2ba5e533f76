// The activations that a config can name.
#pragma once

#include <map>

#include "io/json.h"
#include "models/layers/module.h"

namespace trivet::models {

extern const Activation gelu_activation;
extern const Activation relu_activation;
extern const Activation tanh_activation;

/// By the names that `transformers` has for them.
const std::map<std::string, Activation>& activations();
Activation read_activation(const Json& name);

}  // namespace trivet::models
