"""Modules that assign to themselves, and exports that have lost their guards."""

import collections
import dataclasses
import functools
import importlib
import itertools
import json
import random
import sys
import threading
import time
import types
import warnings
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch_cases import Lambda, assert_agrees, error_of

import trivet

CALLS = 0


@dataclasses.dataclass(slots=True)
class Slots:
    h: torch.Tensor


class Cell(nn.Module):
    """It has state of every kind, and runs `step` on that."""

    shared = 1

    def __init__(self, step):
        super().__init__()
        self.step, self.h, self.previous, self.count = step, torch.ones(3), None, 0
        self.register_buffer("total", torch.ones(3))
        self.gain = nn.Parameter(torch.ones(3))
        self.past, self.memory, self.queue = [], {"h": torch.ones(3)}, collections.deque(maxlen=5)
        self.plain, self.slots = types.SimpleNamespace(h=torch.ones(3)), Slots(torch.ones(3))
        self.array, self.seen, self.ticks = np.ones(3, np.float32), set(), itertools.count(1)
        self.generator = np.random.default_rng(0)

    def forward(self, x):
        return self.step(self, x)


def state_of(cell):
    plain = (cell.h, cell.previous, cell.count, cell.total, cell.gain, cell.past, cell.memory)
    plain += (cell.queue, cell.plain, cell.slots, cell.array, cell.seen, cell.ticks, cell.shared)
    drawn = cell.generator.bit_generator.state
    return (
        repr(plain),
        list(map(id, plain)),
        list(vars(cell)),
        list(cell.state_dict()),
        drawn,
        CALLS,
    )


def attribute(self, x):
    self.h = self.h + x
    return self.h


def buffer(self, x):
    self.total = self.total + x
    return self.total


def delayed(self, x):
    y = x if self.previous is None else self.previous
    self.previous = x
    return y * 2


def first_input(self, x):
    if self.previous is None:
        self.previous = x
    return x - self.previous


def first_call(self, x):
    y = x if hasattr(self, "warm") else -x
    self.warm = True
    return y


def late_buffer(self, x):
    if not hasattr(self, "late"):
        self.register_buffer("late", torch.zeros_like(x))
    self.late = self.late + x
    return self.late


def counter(self, x):
    self.count += 1
    return x * self.count


def distant_threshold(self, x):
    self.count += 1
    return x + 1 if self.count < 1000 else x


def class_counter(self, x):
    Cell.shared += 1
    return x * self.shared


def global_counter(self, x):
    global CALLS
    CALLS += 1
    return x * CALLS


def history(self, x):
    self.past.append(x)
    return torch.stack(self.past).sum(0)


def long_history(self, x):
    self.queue.append(1)
    return x + (len(self.queue) == 5)


def item(self, x):
    self.memory["h"] = self.memory["h"] * x
    return self.memory["h"]


def plain_object(self, x):
    self.plain.h = x + self.plain.h
    return self.plain.h


def slot(self, x):
    self.slots.h = torch.add(x, self.slots.h)
    return self.slots.h


def array(self, x):
    self.array += 1
    return x * float(self.array[0])


def growing_set(self, x):
    self.seen.add(len(self.seen))
    return x * len(self.seen)


def relay(self, x):
    y = x if self.previous is None else -x
    self.previous, self.second = getattr(self, "second", None), getattr(self, "first", None)
    self.first = True
    return y


def new_data(self, x):
    self.gain.data = self.gain + x
    return x * self.gain


STATEFUL = {
    attribute: "h",
    delayed: "previous",
    first_input: "previous",
    first_call: "warm",
    late_buffer: "late",
    counter: "count",
    distant_threshold: "count",
    class_counter: "shared",
    global_counter: "CALLS",
    history: "past",
    long_history: "queue",
    item: r"memory\['h'\]",
    plain_object: "plain.h",
    slot: "slots.h",
    array: "array",
    growing_set: "seen",
    relay: "(first|second)",
    new_data: "gain",
    (lambda self, x: x * next(self.ticks)): "ticks",
    (lambda self, x: x * self.generator.random()): "generator",
    (lambda self, x: x * random.random()): "random",
    (lambda self, x: x * torch.from_numpy(self.array).add_(1)): "array",
    (lambda self, x: x * self.h.add_(1)): "h",
    (lambda self, x: x * self.plain.h[1:].add_(1)[0]): "plain.h",
    (lambda self, x: x * self.gain.mul_(2)): "gain",
    (lambda self, x: x * self.gain.data.mul_(2)): "gain",
}
FREE = {"example_inputs": torch.ones(3), "shapes": {"input": ["n"]}}


@pytest.mark.parametrize(("step", "name"), STATEFUL.items())
def test_state_is_refused_by_its_name_and_left_as_it_was(step, name):
    cell = Cell(step)
    before = state_of(cell)
    with pytest.raises(trivet.ModelError, match=rf'(state .* in|changes) "(0\.)?{name}"'):
        trivet.compile(nn.Sequential(cell).eval(), example_inputs=torch.ones(3))
    assert state_of(cell) == before


PLUMBING = """
count, store = 0, {}

def tick():
    global count
    count += 1
    return count

def add(x):
    store["sum"] = store.get("sum", 0) + x
    return store["sum"]
"""
LIBRARY = """
import plumbing
import torch

H, COUNTS, TABLES = torch.zeros(3), [], {}

def accumulate(x):
    global H
    H = H + x
    return H

class Accumulates(torch.nn.Module):
    def forward(self, x):
        return self.step(x)

    @staticmethod
    def step(x):
        return accumulate(x)

class Counts(torch.nn.Module):
    calls = 0

    def forward(self, x):
        type(self).calls += 1
        return x * self.calls

class Ticks(torch.nn.Module):
    def forward(self, x):
        return x * plumbing.tick()

class WarmsUp(torch.nn.Module):
    def forward(self, x):
        self.last = x
        return x * min(plumbing.tick(), 2)

class Stores(torch.nn.Module):
    def forward(self, x):
        return plumbing.add(x)

class Caches(torch.nn.Module):
    def forward(self, x):
        import sited.late
        return x + TABLES.setdefault("ramp", torch.arange(3) * sited.late.GAIN)
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (package := tmp_path / "site-packages" / "sited").mkdir(parents=True)
    (package / "__init__.py").write_text(LIBRARY)
    (package / "late.py").write_text("GAIN = 2")
    (package.parent / "plumbing.py").write_text(PLUMBING)
    monkeypatch.syspath_prepend(package.parent)
    yield importlib.import_module("sited")
    del sys.modules["sited"], sys.modules["plumbing"]
    sys.modules.pop("sited.late", None)


def test_state_in_an_installed_library_is_refused(library):
    def counts(x):
        import sited

        sited.COUNTS.append(0)
        return x * len(sited.COUNTS)

    stateful = library.Accumulates(), Lambda(library.accumulate), library.Counts(), Lambda(counts)
    for module, name in zip(stateful, ["H", "H", "calls", "sited.COUNTS"], strict=True):
        with pytest.raises(trivet.ModelError, match=f'state between calls in "{name}"'):
            trivet.compile(module.eval(), example_inputs=torch.ones(3))
    assert (library.H.tolist(), library.Counts.calls, library.COUNTS) == ([0, 0, 0], 0, [])


def test_state_that_no_snapshot_shows_is_refused(library):
    clock = Lambda(lambda x: x + torch.tensor(time.perf_counter_ns() % 1000003))
    for module in library.Ticks(), library.Stores(), clock:
        with pytest.raises(trivet.ModelError, match="when the module is called again"):
            trivet.compile(module.eval(), example_inputs=torch.zeros(3))


def test_a_record_does_not_hide_such_state(library):
    with pytest.raises(trivet.ModelError, match="when the module is called again"):
        trivet.compile(library.WarmsUp().eval(), example_inputs=torch.ones(3))


def test_a_cached_function_keeps_nothing_of_the_trace():
    ramp = functools.lru_cache(torch.arange)
    module = Lambda(lambda x: x + ramp(3))
    model = trivet.compile(module, example_inputs=torch.ones(3))
    assert model(torch.ones(3)).tolist() == module(torch.ones(3)).tolist() == [1, 2, 3]


def test_state_in_a_cached_functions_result_is_refused():
    calls = functools.cache(list)
    with pytest.raises(trivet.ModelError, match=r'state between calls in "calls\.cache"'):
        trivet.compile(
            Lambda(lambda x: calls().append(0) or x * len(calls())), example_inputs=torch.ones(3)
        )
    assert not calls()


def test_a_library_may_fill_a_cache_and_import_more(library):
    model = trivet.compile(library.Caches().eval(), example_inputs=torch.ones(3))
    assert (library.TABLES, library.late.GAIN) == ({}, 2)
    assert model(torch.ones(3)).tolist() == [1, 3, 5]


def test_state_of_a_thread_is_refused():
    own = threading.local()

    def function(x):
        own.total = getattr(own, "total", 0) + x
        return own.total

    with pytest.raises(trivet.ModelError, match=r'state between calls in "own\.total"'):
        trivet.compile(Lambda(function), example_inputs=torch.ones(3))
    assert not vars(own)


def test_state_in_a_closure_is_refused():
    total = torch.zeros(3)

    def function(x):
        nonlocal total
        total = total + x
        return total

    with pytest.raises(trivet.ModelError, match='state between calls in "total"'):
        trivet.compile(Lambda(function), example_inputs=torch.ones(3))
    assert not total.any()


class Sum(nn.Module):
    def __init__(self):
        super().__init__()
        self.h = torch.zeros(3)

    def forward(self, x):
        self.h = self.h + x
        return self.h


def test_state_in_torchscript_is_refused():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scripted = torch.jit._script.script(Sum().eval())
    for source, name in [(scripted, "h"), (nn.Sequential(scripted).eval(), "0.h")]:
        with pytest.raises(trivet.ModelError, match=f'state between calls in "{name}"'):
            trivet.compile(source, example_inputs=torch.ones(3))
    assert not scripted.h.any()


def records(self, x):
    self.count += 1
    self.previous = self.memory["last"] = y = x * 2
    self.past.append(y)
    return y + 1


def cache(self, x):
    if self.previous is None or len(self.previous) != x.shape[0]:
        self.previous = torch.arange(x.shape[0]) * torch.tensor(0.5)
    self.count += 1
    return x + self.previous


def scratch(self, x):
    self.past.clear()
    self.past += [x, x * torch.tensor(3.0)]
    return self.past


def writes_at_size_1(self, x):
    if x.shape[0] == 1:
        self.count += 1
        self.total.add_(1)
    return x + self.total[0]


@pytest.mark.parametrize("step", [records, cache, scratch, writes_at_size_1])
def test_caches_and_records_compile_and_are_left_as_they_were(step):
    cell = Cell(step)
    before = state_of(cell)
    model = trivet.compile(nn.Sequential(cell).eval(), **FREE)
    assert state_of(cell) == before
    for size in (4, 4, 2):
        assert_agrees(model, cell, torch.randn(size))


def test_weights_that_hooks_compute():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = nn.Sequential(nn.utils.weight_norm(nn.Linear(3, 4)), nn.GRU(4, 2)).eval()
    weight, x = module[0].weight, torch.randn(5, 2, 3)
    model = trivet.compile(module, example_inputs=x)
    assert module[0].weight is weight
    assert_agrees(model, module, x)


def test_an_argument_is_left_as_it_was():
    def function(x, log):
        log.count += 1
        return x * log.count

    log = types.SimpleNamespace(count=1)
    shapes = {"inputs_0": ["n"]}
    model = trivet.compile(Lambda(function), example_inputs=(torch.ones(3), log), shapes=shapes)
    assert (log.count, model(torch.ones(1)).tolist()) == (1, [2])


def test_a_lazy_module_is_refused():
    module = nn.LazyLinear(2).eval()
    with pytest.raises(trivet.ModelError, match='"weight" is lazy'):
        trivet.compile(module, example_inputs=torch.ones(3))
    assert module.has_uninitialized_params()


@pytest.mark.parametrize("step", [attribute, buffer, counter])
@torch.no_grad()
def test_torch_compile_keeps_state(step):
    torch.compiler.reset()
    cell, twin = Cell(step).eval(), Cell(step).eval()
    fast = torch.compile(cell, backend="trivet")
    for x in torch.rand(3, 3):
        assert error_of(fast(x), twin(x)) <= 1e-6


def saved(folder, function, size, with_guards):
    exported = torch.export.export(
        Lambda(function), (torch.ones(5),), dynamic_shapes=(({0: size},),)
    )
    torch.export.save(exported, folder / "new.pt2")
    with (
        zipfile.ZipFile(folder / "new.pt2") as new,
        zipfile.ZipFile(folder / "old.pt2", "w") as old,
    ):
        for name in new.namelist():
            content = new.read(name)
            if name.endswith("models/model.json"):  # As PyTorch 2.8 wrote it.
                content = json.dumps(
                    {k: x for k, x in json.loads(content).items() if k != "guards_code"}
                )
            old.writestr(name, content)
    return folder / ("new.pt2" if with_guards else "old.pt2")


def branching(x):
    return x + 1 if x.shape[0] % 3 else x - 1


@pytest.mark.parametrize("load", [str, torch.export.load])
def test_a_file_without_guards_takes_only_its_examples_sizes(tmp_path, load):
    model = trivet.compile(load(saved(tmp_path, branching, torch.export.Dim.AUTO, False)))
    assert_agrees(model, branching, torch.randn(5))
    with pytest.raises(trivet.InputError, match="is 6, but the program may have lost its guards"):
        model(torch.ones(6))


@pytest.mark.parametrize(
    ("load", "function", "size", "with_guards"),
    [
        (str, torch.neg, torch.export.Dim.AUTO, True),
        (torch.export.load, branching, torch.export.Dim.AUTO, True),
        (torch.export.load, torch.neg, torch.export.Dim("n"), False),
    ],
)
def test_a_file_that_can_have_lost_no_guard_keeps_its_free_size(
    tmp_path, load, function, size, with_guards
):
    model = trivet.compile(load(saved(tmp_path, function, size, with_guards)))
    assert_agrees(model, function, torch.randn(7))
