"""The table from ATen's operators to the builder's calls. Each module adds a family to it."""

from trivet._torch.rules import (  # noqa: F401
    creation,
    elementwise,
    fast_paths,
    indexing,
    layers,
    recurrent,
    reductions,
    resampling,
    shaping,
    windows,
)
