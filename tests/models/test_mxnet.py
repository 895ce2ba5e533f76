"""Full-size networks that real MXNet exports, against its outputs.

GluonNLP's later backbones need a checkout of its master branch, which GLUONNLP_CHECKOUT names.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from mxnet_files import FIXTURES, Export

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "trivet"
INSTALL = Path(__file__).parents[2] / "scripts" / "install_mxnet.sh"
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
