"""PyTorch's kinds of sources, their names and sizes, and what is refused."""

import collections
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch_cases import Lambda, assert_agrees, disturbed, error_of, trace

import trivet


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.words = nn.Embedding(50, 16)
        self.head = nn.Linear(16, 50)
        self.head.weight = self.words.weight
        self.register_buffer("places", torch.randn(8, 16))
        self.eval()

    def forward(self, ids, scale=1.0):
        return {"logits": self.head(self.words(ids) + self.places[: ids.shape[1]]) * scale}


IDS = torch.arange(6).reshape(2, 3)
FREE = {"ids": ("batch", "seq")}


def ports(infos):
    return {info.name: info.shape for info in infos}


def test_importing_trivet_does_not_import_pytorch():
    script = "import sys, trivet; trivet.compile('zoo:mlp'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("examples", [IDS, (IDS, 1.0), {"ids": IDS, "scale": 1.0}])
def test_inputs_are_named_after_forwards_parameters(examples):
    model = trivet.compile(Tied(), example_inputs=examples)
    assert (ports(model.inputs), ports(model.outputs)) == ({"ids": (2, 3)}, {"logits": (2, 3, 50)})
    assert_agrees(model, Tied(), ids=IDS)


def test_nested_inputs_and_outputs_are_flattened():
    Pair = collections.namedtuple("Pair", "low high")

    class Nested(nn.Module):
        def forward(self, pair, extras):
            total = pair[0] + pair[1] * extras["gain"]
            return total, {"ends": Pair(total.min(), total.max()), "none": None}, [-total]

    x = torch.randn(3)
    model = trivet.compile(Nested().eval(), example_inputs=((x, x), {"gain": x}))
    assert list(ports(model.inputs)) == ["pair_0", "pair_1", "extras.gain"]
    names = ["output_0", "output_1.ends.low", "output_1.ends.high", "output_2_0"]
    assert list(ports(model.outputs)) == names
    assert error_of(model(x, x * 2, x * 3), Nested()((x, x * 2), {"gain": x * 3})) <= 1e-4


def test_shapes_frees_sizes_that_are_1_in_the_example():
    model = trivet.compile(Tied(), example_inputs=IDS[:1, :1], shapes=FREE)
    assert ports(model.outputs) == {"logits": ("batch", "seq", 50)}
    for shape in [(1, 1), (3, 8), (5, 1)]:
        assert_agrees(model, Tied(), torch.randint(50, shape))
    with pytest.raises(trivet.InputError, match="seq is 9, but the model was exported for up to 8"):
        model(torch.zeros(1, 9, dtype=torch.int64))


def test_shapes_and_dims_fix_sizes():
    model = trivet.compile(Tied(), example_inputs=IDS, shapes={"ids": ("n", 7)}, dims={"n": 1})
    assert ports(model.inputs) == {"ids": (1, 7)}
    assert_agrees(model, Tied(), torch.randint(50, (1, 7)))


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x: x + 1 if x.shape[0] > 4 else x - 1, 9, 4),
        (lambda x: x + 1 if x.shape[0] % 3 else x - 1, 9, 7),
        (lambda x: x + 1 if x.shape[0] == 1 else x - 1, 2, 1),
        (lambda x: x.view(2, -1), 8, 7),
        (lambda x: x.squeeze(), 2, 1),
        (lambda x: x[:4] * 2, 4, 3),
    ],
)
def test_a_size_that_the_export_does_not_cover_is_an_error(function, good, bad):
    module = Lambda(function)
    model = trivet.compile(module, example_inputs=torch.ones(6), shapes={"inputs_0": ["n"]})
    assert_agrees(model, module, torch.randn(good))
    with pytest.raises(trivet.InputError, match=r"exported for|squeezed"):
        model(torch.ones(bad))


def test_arithmetic_on_sizes():
    def function(x):
        rows, columns = x.shape
        return x[: rows // 2] / columns**0.5 + torch.arange(columns).flip(0) * (rows % 3), rows + 1

    shapes = {"inputs_0": ("rows", "columns")}
    model = trivet.compile(Lambda(function), example_inputs=torch.ones(6, 4), shapes=shapes)
    x = torch.randn(11, 7)
    result, count = model(x)
    assert error_of(result, function(x)[0]) <= 1e-4
    assert count == 12


def test_images_of_any_size():
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, ceil_mode=True)
    module = nn.Sequential(*layers, nn.Upsample(scale_factor=2), nn.AdaptiveAvgPool2d(3))
    x = torch.randn(2, 3, 20, 20)
    shapes = {"input": ("batch", 3, "height", "width")}
    model = trivet.compile(disturbed(module, x), example_inputs=x, shapes=shapes)
    for shape in [(1, 3, 17, 30), (20, 3, 41, 12)]:
        assert_agrees(model, module, torch.randn(shape))


def test_weights_are_named_and_stored_once():
    module = Tied()
    graph = trivet.import_model(module, example_inputs=IDS)
    assert list(graph.params) == ["words.weight", "head.bias", "places"]
    np.testing.assert_array_equal(graph.params["words.weight"], module.head.weight.detach())


def test_params_and_keep_inputs():
    other = Tied()
    for weight in other.state_dict().values():
        weight.mul_(-2)
    replaced = trivet.compile(Tied(), example_inputs=IDS, params=other.state_dict())
    assert_agrees(replaced, other, IDS)
    kept = trivet.compile(other, example_inputs=IDS, keep_inputs=["head.bias"])
    other.head.bias.data += 1
    assert error_of(kept(IDS, other.head.bias), other(IDS)) <= 1e-4


def test_errors_and_profiles_name_modules():
    for source in (Tied(), trace(Tied(), IDS, strict=False)):
        model = trivet.compile(source, example_inputs=IDS)
        assert any('node "head" (linear)' in row.sources for row in model.profile().kernels)
        with pytest.raises(trivet.InputError, match=r'node "words" \(embedding\)'):
            model(IDS + 50)


def test_verify():
    expected = {"logits": Tied()(IDS)["logits"]}
    assert trivet.verify(Tied(), {"ids": IDS}, expected=expected, example_inputs=IDS)
    assert not trivet.verify(Tied(), {"ids": IDS + 1}, expected=expected, example_inputs=IDS)


class Shifted(nn.Module):
    def forward(self, x, rest):
        return x[1:] * rest["y"] if x.shape[0] != 8 else x


@pytest.fixture(scope="module")
def exported():
    count = torch.export.Dim("count", min=3, max=6)
    inputs = torch.ones(5, 2), {"y": torch.ones(4, 2)}
    return torch.export.export(
        Shifted(), inputs, dynamic_shapes=({0: count + 1}, {"y": {0: count}})
    )


def test_an_export_keeps_its_names_and_ranges(exported):
    model = trivet.compile(exported)
    assert ports(model.inputs) == {"x": ("x_dim0", 2), "rest.y": ("count", 2)}
    x = torch.randn(7, 2)
    assert error_of(model(x, x[1:]), x[1:] ** 2) <= 1e-4
    for rows, others in [(3, 2), (8, 7), (5, 5)]:
        with pytest.raises(trivet.InputError):
            model(torch.ones(rows, 2), torch.ones(others, 2))
    assert ports(trivet.compile(exported, shapes={"x": (5, 2)}, dims={"count": 4}).outputs) == {
        "output": (4, 2)
    }


def test_a_saved_export_keeps_its_guards(tmp_path):
    free = ({0: torch.export.Dim.AUTO}, {"y": {0: torch.export.Dim.AUTO}})
    inputs = torch.ones(5, 2), {"y": torch.ones(4, 2)}
    torch.export.save(
        torch.export.export(Shifted(), inputs, dynamic_shapes=free), tmp_path / "a.pt2"
    )
    path = (tmp_path / "a.pt2").rename(tmp_path / "MODEL.PT")
    x = torch.randn(9, 2)
    for source in (path, str(path)):
        model = trivet.compile(source)
        assert error_of(model(x, x[1:]), x[1:] ** 2) <= 1e-4
        with pytest.raises(trivet.InputError, match="exported for"):
            model(x[1:], x[2:])
    done = subprocess.run(["trivet", "inspect", path], capture_output=True, text=True)
    assert (done.returncode, "needs Python" in done.stderr) == (1, True)


def test_a_saved_export_has_its_weights(tmp_path):
    torch.export.save(torch.export.export(Tied(), (IDS,)), tmp_path / "tied.pt2")
    graph = trivet.import_model(tmp_path / "tied.pt2")
    assert len(graph.params) == 3
    assert_agrees(trivet.compile(graph), Tied(), IDS)


def test_shapes_names_the_inputs_of_a_trace(tmp_path):
    traced = trace(Tied(), IDS, strict=False)
    traced.save(str(tmp_path / "traced.pt"))
    for source in (traced, tmp_path / "traced.pt"):
        graph = trivet.import_model(source, shapes={"data": ("batch", "seq")})
        assert graph.inputs["data"].dtype == np.int64
        assert_agrees(trivet.compile(graph), Tied(), torch.randint(50, (4, 5)))
    narrow = trivet.import_model(traced, shapes={"data": (1, 4)}, dtypes={"data": torch.int32})
    assert narrow.inputs["data"].dtype == np.int32
    with pytest.raises(trivet.InputError, match="example_inputs, or shapes"):
        trivet.compile(traced)


def test_a_traced_function():
    def function(x):
        return x.reshape(x.shape[0] * 2, x.shape[1] // 2) / x.shape[0]

    model = trivet.compile(trace(function, torch.ones(3, 4)), shapes={"x": ("n", 4)})
    assert_agrees(model, function, torch.randn(5, 4))


def test_training_mode_is_refused():
    module = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
    x = torch.ones(2, 3)
    for source in (module, trace(module, x)):
        with pytest.raises(trivet.ModelError, match=r"training mode.* call eval\(\)"):
            trivet.compile(source, example_inputs=x)
    with pytest.raises(trivet.ModelError, match="training mode"):
        trivet.compile(torch.export.export(module, (x,)))
    module.eval()[1].train()
    with pytest.raises(trivet.ModelError, match='the submodule "1" is in training mode'):
        trivet.compile(module, example_inputs=x)


def test_all_unsupported_operators_are_listed():
    module = Lambda(lambda inner, x: inner(x).digamma().lgamma(), Lambda(torch.lgamma))
    with pytest.raises(trivet.ModelError) as caught:
        trivet.compile(module, example_inputs=torch.ones(3))
    assert str(caught.value).splitlines()[1:] == [
        '  aten.lgamma.default: node "parts.0" and 1 more',
        '  aten.digamma.default: node "digamma"',
    ]


def test_a_failed_export_keeps_its_cause():
    with pytest.raises(trivet.ModelError, match="PyTorch cannot export") as caught:
        trivet.compile(Lambda(lambda x: x if x.sum() > 0 else -x), example_inputs=torch.ones(3))
    assert "data-dependent" in str(caught.value.__cause__)


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (lambda x: x.mul_(2), {}, 'changes "inputs_0" in place'),
        (lambda x: x.view(3), {"shapes": {"inputs_0": ["n"]}}, '"n" of "inputs_0" cannot be free'),
        (lambda x: None, {}, "returns no tensor"),
    ],
)
def test_models_that_cannot_be_compiled(function, options, words):
    with pytest.raises(trivet.ModelError, match=words):
        trivet.compile(Lambda(function), example_inputs=torch.ones(3), **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"example_inputs": None}, "needs example_inputs"),
        ({"example_inputs": IDS.numpy()}, "not ndarray"),
        ({"example_inputs": (IDS, 1, 2)}, "do not fit"),
        ({"example_inputs": {"words": IDS}}, "do not fit"),
        ({"shapes": {"x": (1, 2)}}, 'not among the inputs: "ids"'),
        ({"shapes": {"ids": (1,)}}, "its rank is 2"),
        ({"shapes": {"ids": (1.5, 2)}}, "counts and names"),
        ({"params": {"nothing": IDS}}, "nothing"),
    ],
)
def test_wrong_options(options, words):
    with pytest.raises(trivet.InputError, match=words):
        trivet.compile(Tied(), **{"example_inputs": IDS, **options})


def test_files_that_are_no_programs(tmp_path):
    torch.save(Tied().state_dict(), tmp_path / "weights.pt")
    with pytest.raises(trivet.ModelError, match="has no graph"):
        trivet.compile(tmp_path / "weights.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "weights.pt").read_bytes()[:500])
    with pytest.raises(trivet.ModelError, match="is damaged"):
        trivet.compile(tmp_path / "cut.pt")
    with pytest.raises(trivet.InputError, match="only for a PyTorch module"):
        trivet.compile("zoo:mlp", example_inputs=IDS)
