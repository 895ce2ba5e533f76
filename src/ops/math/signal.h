// Fourier transforms, and what goes with them. The last axis of a signal or a spectrum has size 1
// for real numbers, or 2 for complex ones.
#pragma once

#include <span>

#include "ir/primitives/builder.h"

namespace trivet::ops {

// These four transform along `axis`, which they cut or pad with zeros to suit `length`.

Value dft(Value x, int64_t axis, const Dim& length);
Value inverse_dft(Value x, int64_t axis, const Dim& length);
/// The first `length / 2 + 1` frequencies of a real signal. The others mirror them.
Value real_dft(Value x, int64_t axis, const Dim& length);
Value inverse_real_dft(Value x, int64_t axis, const Dim& length);

/// The runs of `length` samples that start `step` apart. [batch, samples, ...] becomes
/// [batch, frames, length, ...].
Value frames(Value signal, const Dim& length, const Dim& step);

/// The float64 vector whose element n is the sum over k of `terms[k] * cos(2 pi k n / period)`.
Value cosine_window(Graph& graph, const Dim& length, const Dim& period,
                    std::span<const double> terms);

/// The float64 matrix [dft_length / 2 + 1, bands] of triangular filters, which are evenly spaced on
/// the mel scale and have their corners at whole bins. The three frequencies are scalars, in hertz.
Value mel_weights(const Dim& bands, const Dim& dft_length, Value sample_rate, Value lowest,
                  Value highest);

}  // namespace trivet::ops
