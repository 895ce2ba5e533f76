"""Full-size networks that real MXNet exports, against its outputs.

GluonNLP's later backbones need a checkout of its master branch, which GLUONNLP_CHECKOUT names.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mxnet_files import FIXTURES, Export

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "trivet"
INSTALL = Path(__file__).parents[2] / "scripts" / "install_mxnet.sh"
COMPARE = shutil.which("trivet-compare")
CHECKOUT = os.environ.get("GLUONNLP_CHECKOUT")

VISION = [
    "alexnet",
    "densenet121",
    "inceptionv3",
    "mobilenet1.0",
    "mobilenetv2_1.0",
    "resnet18_v1",
    "resnet18_v2",
    "resnet50_v1",
    "resnet50_v2",
    "squeezenet1.0",
    "squeezenet1.1",
    "vgg11",
    "vgg11_bn",
]
BACKBONES = [
    f"{family}_{layout}{variant}"
    for family in ["albert", "bart", "bert", "electra", "mobilebert", "roberta"]
    for layout in ["NT", "TN"]
    for variant in (["", "_features"] if family == "bart" else [""])
]


@pytest.fixture
def export(tmp_path):
    def run(version, name, **variables):
        environment = CACHE / f"mxnet{version}"
        subprocess.run([INSTALL, str(version), environment], check=True)
        command = [environment / "bin" / "python", "-B", FIXTURES / "make.py", tmp_path, name]
        subprocess.run(command, check=True, env=os.environ | variables)
        return Export(name, tmp_path)

    yield run
    for weights in tmp_path.glob("*.params"):
        weights.unlink()


def largest_error(export, **options):
    results = export.compile(**options).run(export.inputs).values()
    errors = []
    for result, expected in zip(results, export.outputs, strict=True):
        assert result.shape == expected.shape
        assert expected.std() > 1e-2, "the output is too faint to show an error"
        errors.append(np.abs(result - expected).max())
    largest = max(np.abs(expected).max() for expected in export.outputs)
    print(f"{export.name}: an error of {np.max(errors):.1e} in outputs up to {largest:.2g}")
    return np.max(errors)


@pytest.mark.parametrize("name", VISION)
def test_gluon_vision_family(name, export):
    network = export(1, name)
    assert largest_error(network) < 1e-4 * np.abs(network.outputs[0]).max()


def test_bert_classifier(export):
    bert = export(1, "bert_12_768_12")
    assert largest_error(bert) < 1e-3
    symbolic = {"data0": ("batch", "seq"), "data1": ("batch", "seq"), "data2": ("batch",)}
    assert largest_error(bert, shapes=symbolic, fast_math=True) < 1e-3


@pytest.mark.skipif(not CHECKOUT, reason="GLUONNLP_CHECKOUT is not set")
@pytest.mark.parametrize("name", BACKBONES)
def test_gluonnlp_backbone(name, export):
    assert largest_error(export(2, name, PYTHONPATH=f"{CHECKOUT}/src")) < 1e-3


def run_beside_mxnet(version, *arguments, folder=None):
    """Trivet's module loads in those environments too."""
    subprocess.run([INSTALL, str(version), CACHE / f"mxnet{version}"], check=True)
    command = [CACHE / f"mxnet{version}" / "bin" / "python", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


BLOCK = """
import mxnet as mx, numpy as np
from trivet import tvm

class Net(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense, self.norm = mx.gluon.nn.Dense(5), mx.gluon.nn.BatchNorm()
    def both(self, x):
        return self.dense(x), (self.norm(x), x + 1)

if mx.__version__ < "2":
    Net.hybrid_forward = lambda self, F, x: self.both(x)
    x = mx.nd.random.normal(shape=(2, 3))
else:
    Net.forward = Net.both
    mx.npx.set_np()
    x = mx.np.random.normal(size=(2, 3))
net = Net()
net.initialize()
net.hybridize()
first, others = net(x)
mod, params = tvm.relay.frontend.from_mxnet(net, {"data": x.shape})
module = tvm.relay.build(mod, "llvm", params=params)["default"](tvm.cpu())
module.run(data=x)
for i, expected in enumerate([first, *others]):
    tvm.testing.assert_allclose(module.get_output(i).numpy(), expected.asnumpy(), 1e-5, 1e-6)
print(module.get_num_outputs())
"""

CHECKPOINT = """
import mxnet as mx
from trivet import tvm

net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4), name="softmax")
shape = {"data": (2, 3), "softmax_label": (2,)}
module = mx.mod.Module(net)
module.bind([("data", (2, 3))], [("softmax_label", (2,))])
module.init_params(mx.init.Normal(1))
module.save_checkpoint("ck", 3)
mod, params = tvm.relay.frontend.from_mxnet(net, shape, arg_params=mx.nd.load("ck-0003.params"))
print(*mod.graph.inputs, len(params))
"""


@pytest.mark.parametrize("version", [1, 2])
def test_tvms_front_end_takes_a_block(version):
    assert run_beside_mxnet(version, "-c", BLOCK) == "3\n"


def test_a_checkpoint_with_a_label(tmp_path):
    assert run_beside_mxnet(1, "-c", CHECKPOINT, folder=tmp_path) == "data 2\n"
    flags = ["ck-symbol.json", "--shape", "data=batchx3", "--rounds", "1"]
    assert "Against MXNet" in run_beside_mxnet(1, COMPARE, *flags, folder=tmp_path)


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        (1, "classifier-symbol.json --vs mxnet,mxnet-tuned"),
        (2, "bert_NT-symbol.json --dtype data0=int32 --dtype data1=int32 --dtype data2=int32"),
    ],
)
def test_mxnet_as_a_baseline(version, flags):
    flags += " --shape data0=batch,seq --shape data1=batch,seq --shape data2=batch --fill data2=seq"
    flags += " --seq 5,8 --rounds 1"
    text = run_beside_mxnet(version, COMPARE, *flags.split(), folder=FIXTURES)
    assert "in 2 of 2 configurations" in text
