// Whether a card, with the driver that this machine has, can run a model's code.
#pragma once

#include <cstdint>
#include <string>

#include "format/artifact.h"

namespace trivet {

/// What code needs beside the capability that its variant names.
struct CardNeeds {
  int64_t shared_bytes = 0;  ///< Of the kernel that has the most.
  int nvrtc_version = 0;     ///< Such as 12090, for 12.9; or 0 if the code does not say.
};

CardNeeds card_needs(const cuda::Code& code);

/// A message for the user, or nothing if the card will do. Throws DeviceError if there is no driver
/// or no such card.
std::string why_card_is_unfit(Device device, const Variant& variant, const CardNeeds& needs);

}  // namespace trivet
