import pytest

import trivet


@pytest.fixture
def set_threads():
    before = trivet.get_num_threads()
    yield trivet.set_num_threads
    trivet.set_num_threads(before)
