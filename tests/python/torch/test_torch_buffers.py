"""The buffers that a module changes are its state."""

import copy

import pytest
import torch
from torch import nn

import trivet


class Stateful(nn.Module):
    def __init__(self, step, first):
        super().__init__()
        self.step = step
        self.register_buffer("kept", first)

    def forward(self, x):
        return self.step(self, x)


def in_place(self, x):
    self.kept.mul_(0.5).add_(x)
    return self.kept * 2


def assigned(self, x):
    before, self.kept = self.kept, torch.tanh(self.kept + x)
    return before - x


def growing(self, x):
    self.kept = torch.cat([self.kept, x])
    return self.kept.mean(0)


def through_a_view(self, x):
    self.kept[1:] = self.kept[:-1].clone()
    self.kept[0] = x[0]
    return self.kept.cumsum(0)


def returned(self, x):
    self.kept += x.sum()
    return self.kept


def through_data(self, x):
    self.kept.data.add_(x)
    return self.kept * 2


def by_a_batch_norm(self, x):
    return nn.functional.batch_norm(2 * x.expand(3, 4), self.kept, self.other, training=True)


STEPS = [in_place, assigned, growing, through_a_view, returned, through_data]


def assert_follows(stream, module):
    eager = copy.deepcopy(module)
    for x in torch.randn(5, 3, 4, generator=torch.Generator().manual_seed(0)):
        torch.testing.assert_close(torch.as_tensor(stream(x)), eager(x))


@pytest.mark.parametrize("step", STEPS)
def test_a_stream_follows_the_module_and_leaves_it_alone(step):
    first = torch.arange(12.0).reshape(3, 4)
    module = nn.Sequential(nn.Linear(4, 4), Stateful(step, first.clone())).eval()
    stream = trivet.compile(module, example_inputs=torch.ones(3, 4)).stream()
    for _ in range(2):
        assert_follows(stream, module)
        stream.reset()
    assert torch.equal(module[1].kept, first)


def test_inference_mode_changes_nothing():
    module = Stateful(in_place, torch.ones(3, 4)).eval()
    with torch.inference_mode():
        model = trivet.compile(module, example_inputs=torch.ones(3, 4))
    assert_follows(model.stream(), module)


def joined(self, x):
    self.kept.add_(x)
    before, self.other = self.other * 1, self.kept
    return before


def new_data(self, x):
    self.kept.data = self.kept + x
    return self.kept * 2


@pytest.mark.parametrize(
    ("step", "cause"),
    [(joined, 'in "kept"'), (new_data, "buffer itself"), (by_a_batch_norm, "training mode")],
)
def test_what_a_state_of_its_own_cannot_do_is_refused(step, cause):
    module = Stateful(step, torch.ones(4)).eval()
    module.register_buffer("other", torch.ones(4))
    with pytest.raises(trivet.ModelError, match=cause):
        trivet.compile(module, example_inputs=torch.ones(4))


def test_an_exported_program_keeps_its_changed_buffers_too():
    module = Stateful(in_place, torch.ones(3, 4)).eval()
    program = torch.export.export(module, (torch.ones(3, 4),))
    assert_follows(trivet.compile(program).stream(), module)


def test_an_empty_buffer_shares_nothing_with_another():
    module = Stateful(growing, torch.zeros(0, 4)).eval()
    module.register_buffer("other", torch.zeros(0))
    assert_follows(trivet.compile(module, example_inputs=torch.ones(3, 4)).stream(), module)


def test_a_cache_is_written_at_a_position_that_is_state_too():
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(1, 1, 16, 4))
            self.register_buffer("length", torch.tensor(0))

        def forward(self, x):
            places = self.length + torch.arange(3)
            self.keys.index_copy_(2, places, x[None, None])
            self.length += 3
            seen = torch.arange(16) <= places[:, None]
            return nn.functional.scaled_dot_product_attention(
                x[None, None], self.keys, self.keys, seen
            )

    module = Cached().eval()
    model = trivet.compile(module, example_inputs=torch.ones(3, 4))
    assert_follows(model.stream(), module)
    # Each timed run is a stream's first, or the sixth would write past the cache.
    assert model.profile().kernels


def test_the_model_itself_asks_for_a_stream():
    model = trivet.compile(Stateful(in_place, torch.ones(4)).eval(), example_inputs=torch.ones(4))
    assert [state.name for state in model.states] == ["kept"]
    with pytest.raises(trivet.InputError, match="stream"):
        model(torch.ones(4))
