import random
import sys

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _seed_global_generators():
    """A test draws the same numbers in every run, whichever tests came before it."""
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):  # Importing it would cost the other tests seconds.
        torch.manual_seed(0)
