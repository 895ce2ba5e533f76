"""What the benchmarks of decoders count."""

import math

import trivet


def cache_bytes(model: trivet.Model, tokens: int) -> int:
    sizes = (
        math.prod(n for n in state.shape if isinstance(n, int)) * state.dtype.itemsize
        for state in model.states
    )
    return tokens * sum(sizes)
