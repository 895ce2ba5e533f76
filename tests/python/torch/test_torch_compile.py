"""`torch.compile(backend="trivet")`."""

import copy
import gc
import weakref

import pytest
import torch
from text_models import sentences, tiny
from torch import nn
from torch_cases import assert_agrees, disturbed, error_of

import trivet


@pytest.fixture(autouse=True)
def models(monkeypatch):
    """Those that the back end has compiled."""
    made = []

    def compile(*args, **options):
        made.append(trivet.compile(*args, **options))
        return made[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr("trivet._torch.dynamo.compiled.compile", compile)
    with torch.no_grad():
        yield made


def compiled(function, **options):
    return torch.compile(function, backend="trivet", **options)


def network():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.Flatten(), nn.Linear(72, 40)
    return disturbed(nn.Sequential(*layers), torch.randn(4, 3, 5, 5))


IMAGES = torch.randn(2, 3, 5, 5, generator=torch.Generator().manual_seed(0))


def test_weights_are_packed_once(models):
    module = network()
    fast = compiled(module)
    for _ in range(3):
        assert_agrees(fast, module, torch.randn_like(IMAGES))
    (model,) = models
    assert len(model.inputs) == 1
    sources = {source for row in model.profile().kernels for source in row.sources}
    assert {'node "0" (conv2d)', 'node "4" (linear)'} <= sources


def retrain_statistics(module):
    module.train()(IMAGES * 3)
    module.eval()


def replace_data_twice(module):
    for _ in range(2):  # The second may well get the address that the first has freed.
        module[4].weight.data = torch.randn_like(module[4].weight)


CHANGES = {
    "in place": lambda module: module[4].weight[7, 20:].add_(5),
    "load_state_dict": lambda module: module.load_state_dict(
        {name: x + 1 for name, x in module.state_dict().items()}
    ),
    "new data": replace_data_twice,
    "new parameter": lambda module: setattr(module[4], "bias", nn.Parameter(torch.randn(40))),
    "through data": lambda module: module[0].weight.data.mul_(2),
    "part through data": lambda module: module[4].weight.data[7, 20:30].add_(5),
    "part through NumPy": lambda module: module[0].weight.detach().numpy()[1, 0, 1].fill(3),
    "statistics": retrain_statistics,
}


@pytest.mark.parametrize(("freeze", "count"), [(None, len(CHANGES)), (True, 4)])
def test_changed_weights_are_never_stale(models, freeze, count):
    """The first four changes are those that PyTorch records."""
    module = network()
    fast = compiled(module, options={"freeze": freeze})
    for name, change in list(CHANGES.items())[:count]:
        before = fast(IMAGES)
        change(module)
        assert error_of(before, module(IMAGES)) > 1e-3, name
        assert_agrees(fast, module, IMAGES)
    assert len(models) == 1 + count


@pytest.mark.parametrize("layout", ["dense", "transposed", "strided", "inference mode"])
def test_a_change_to_any_element_is_seen(layout):
    with torch.inference_mode(layout == "inference mode"), torch.no_grad():
        module, x = nn.Linear(401, 401), torch.ones(1, 401)
        if layout in ("transposed", "strided"):
            wide = torch.randn(401, 802)
            module.weight.data = wide[:, :401].t() if layout == "transposed" else wide[:, ::2]
        fast = compiled(module)
        for place in [(163, 173), (400, 400), (300, 7)]:
            fast(x)
            module.weight.data[place] += 5
            assert_agrees(fast, module, x)


def test_a_large_table_is_an_input(models):
    module, ids = nn.Sequential(nn.Embedding(3000, 32), nn.Linear(32, 4)), torch.tensor([7, 900])
    fast = compiled(module)
    for _ in range(2):
        module[0].weight.data[900, 3] += 5
        assert_agrees(fast, module, ids)
    assert [len(model.inputs) for model in models] == [2]


def test_weights_that_dynamo_puts_in_its_graph_are_never_stale():
    module = network()
    with torch._dynamo.config.patch(install_free_tensors=True):
        fast = compiled(module)
        fast(IMAGES)
        CHANGES["part through data"](module)
        assert_agrees(fast, module, IMAGES)


@pytest.mark.parametrize("through_data", [False, True])
def test_a_weight_that_changes_at_every_call_becomes_an_input(models, through_data):
    module = nn.Linear(4, 3)
    fast = compiled(module)
    for _ in range(8):
        (module.bias.data if through_data else module.bias).add_(1)
        assert_agrees(fast, module, torch.randn(2, 4))
    assert [len(model.inputs) for model in models] == [1, 1, 1, 2]


def test_modules_that_share_a_graph_keep_their_own_weights(models):
    call = compiled(lambda module, x: module(x))
    first, second = nn.Linear(4, 3), nn.Linear(4, 3)
    for module in (first, second, first, second):
        x = torch.randn(2, 4)
        assert error_of(call(module, x), module(x)) <= 1e-4
    assert len(models) == 2
    watcher = weakref.ref(models.pop())
    del module, second
    gc.collect()
    assert watcher() is None


def test_weights_that_are_not_frozen(models):
    module = nn.Linear(200, 3)
    fast = compiled(module, options={"freeze": False})
    for _ in range(2):
        module.weight.data[1, 20] += 5
        assert_agrees(fast, module, torch.randn(2, 200))
    assert len(models) == 1


def test_bert_with_dynamic_shapes(models):
    module = tiny("Bert")
    fast = compiled(module, dynamic=True)
    for lengths in [(7, 4), (9, 3, 5), (4, 6, 6, 2)]:
        assert_agrees(fast, module, **{k: torch.tensor(x) for k, x in sentences(lengths).items()})
    assert len(models) == 1


def test_sizes_and_numbers_cross_graph_breaks(models):
    def function(x, shift, scale):
        count = x.shape[0] * 2
        y = x.repeat(2, 1) * scale + shift
        torch._dynamo.graph_break()
        return y.reshape(count, -1).sum(1) / count, count + shift

    fast = compiled(function, dynamic=True)
    for rows, shift, scale in [(3, 5, 0.5), (4, -7, 1.5), (6, 2, 2.5)]:
        x = torch.randn(rows, 5)
        (ours, number), (theirs, expected) = fast(x, shift, scale), function(x, shift, scale)
        assert error_of(ours, theirs) <= 1e-4
        assert (type(number), number) == (int, expected)
    assert len(models) == 2


def test_a_float_that_the_graph_needs_is_never_stale():
    def function(x, epsilon):
        return nn.functional.layer_norm(x, [5], eps=epsilon)

    fast = compiled(function, dynamic=True)
    for epsilon in (0.5, 2.0):
        assert_agrees(fast, function, torch.randn(3, 5), epsilon)


def test_inputs_and_buffers_are_changed_in_place(models):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(3))

        def forward(self, x):
            self.total += x.sum(0)
            x[0].mul_(2)
            return x + self.total

    module = Counter()
    twin = copy.deepcopy(module)
    fast = compiled(module)
    for _ in range(3):
        x = torch.randn(2, 3)
        y = x.clone()
        assert error_of((fast(x), x, module.total), (twin(y), y, twin.total)) <= 1e-4
    assert len(models) == 1


def test_changing_one_of_two_aliases_is_refused():
    x = torch.zeros(4)
    with pytest.raises(trivet.ModelError, match="shares that memory"):
        compiled(lambda a, b: a.add_(1) + b)(x[:3], x[1:])
    assert not x.any()


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_have_eagers_strides_and_aliases(dynamic):
    def function(x):
        y = x + 1
        return x[1:].t(), y, y[:, 1], (x * 2).t(), x.sum(0).expand(3, -1)

    fast = compiled(function, dynamic=dynamic)
    for shape in [(4, 5), (6, 7)][: 1 + dynamic]:
        x = torch.randn(shape)
        y = x.clone()
        ours, theirs = fast(x), function(y)
        assert [each.stride() for each in ours] == [each.stride() for each in theirs]
        for results in (ours, theirs):
            results[0].mul_(3)
            results[1].mul_(5)
        assert error_of((x, *ours), (y, *theirs)) <= 1e-4


def test_gradients_are_refused():
    module, x = nn.Linear(4, 3), torch.randn(2, 4)
    with torch.enable_grad():
        y = compiled(module)(x).relu_()
        assert error_of(y, module(x).relu()) <= 1e-4
        with pytest.raises(trivet.ModelError, match="computes no gradients"):
            (y.sum() + module.bias.sum()).backward()


def test_training_mode_is_refused():
    with pytest.raises(trivet.ModelError, match=r'"1" .* training mode'):
        compiled(network().train())(IMAGES)


def test_a_wrong_index_is_an_error(models):
    fast = compiled(nn.Embedding(5, 3))
    fast(torch.tensor([4]))
    with pytest.raises(trivet.InputError, match="out of range"):
        fast(torch.tensor([5]))


def test_options_are_compiles_keywords():
    module, x = nn.Linear(256, 256), torch.randn(2, 256)
    assert 1e-4 < error_of(compiled(module, options={"precision": "bf16"})(x), module(x)) < 1e-2
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="no option 'shapes'"):
        compiled(module, options={"shapes": {}})(x)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="freeze should be True"):
        compiled(module, options={"freeze": "no"})(x)
