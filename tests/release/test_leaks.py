"""The work of `make bench-service`, which would show a leak of a dozen bytes a run."""

from functools import partial

import pytest

import service
import trivet


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    service.export_bert(folder / "bert", layers=2, width=64)
    trivet.compile(folder / "bert").save(folder / "bert.trivet")
    return folder / "bert.trivet"


@pytest.mark.parametrize("executor", ["graph", "vm"])
@pytest.mark.parametrize("work", ["100,000 runs", "2,000 shapes", "1,000 loads"])
def test_resident_memory_is_flat(artifact, work, executor):
    ((_, half, end),) = service.in_new_processes(
        partial(service.resident, artifact, work, executor)
    )
    assert end - half < 0.5
