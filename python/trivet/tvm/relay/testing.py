"""`tvm.relay.testing`: the zoo's vision networks, each as a module that has `get_workload`."""

import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import trivet
from trivet.tvm._advice import advise
from trivet.tvm._module import IRModule, Params

__getattr__ = advise(__name__)

Workload = tuple[IRModule, Params]
Shape = Sequence[int]
_IMAGE = (3, 224, 224)


def _family(get_workload: Callable[..., Workload]) -> Any:
    module = ModuleType(f"{__name__}.{get_workload.__name__}")
    vars(module).update(get_workload=get_workload, __getattr__=advise(module.__name__))
    return sys.modules.setdefault(module.__name__, module)


def _workload(name: str, shape: Shape, dtype: str, **options: str | int) -> Workload:
    if dtype != "float32":
        raise trivet.InputError(
            f"the workloads are float32, not {dtype}: for half types, give precision to "
            f'trivet.compile("zoo:{name}")'
        )
    graph = trivet.import_model(f"zoo:{name}", shapes={"data": shape}, model_options=options)
    return IRModule(graph).with_params()


@_family
def mlp(
    batch_size: int, num_classes: int = 10, image_shape: Shape = (1, 28, 28), dtype: str = "float32"
) -> Workload:
    return _workload("mlp", (batch_size, *image_shape), dtype, num_classes=num_classes)


@_family
def vgg(
    batch_size: int,
    num_classes: int = 1000,
    image_shape: Shape = _IMAGE,
    dtype: str = "float32",
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Workload:
    options = {"num_classes": num_classes, "batch_norm": batch_norm}
    return _workload(f"vgg{num_layers}", (batch_size, *image_shape), dtype, **options)


@_family
def resnet(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Shape = _IMAGE,
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Workload:
    height = image_shape[layout.find("H") - 1]
    return _workload(
        f"resnet{num_layers}",
        (batch_size, *image_shape),
        dtype,
        num_classes=num_classes,
        layout=layout,
        stem="3x3" if height <= 32 else "7x7",
        stages=3 if height <= 28 else 4,
    )


@_family
def squeezenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    version: str = "1.0",
    image_shape: Shape = _IMAGE,
    dtype: str = "float32",
) -> Workload:
    name = f"squeezenet{version.replace('.', '_')}"
    return _workload(name, (batch_size, *image_shape), dtype, num_classes=num_classes)


@_family
def inception_v3(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Shape = (3, 299, 299),
    dtype: str = "float32",
) -> Workload:
    return _workload("inception_v3", (batch_size, *image_shape), dtype, num_classes=num_classes)


@_family
def dqn(
    batch_size: int,
    num_actions: int = 18,
    image_shape: Shape = (4, 84, 84),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Workload:
    """`image_shape` may begin with the batch, as it does in TVM's own benchmark."""
    shape = (batch_size, *image_shape[-3:])
    return _workload("dqn", shape, dtype, num_actions=num_actions, layout=layout)


@_family
def dcgan(
    batch_size: int,
    oshape: Shape = (3, 64, 64),
    ngf: int = 128,
    random_len: int = 100,
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Workload:
    if (*oshape, ngf) != (3, 64, 64, 128):
        raise trivet.InputError("dcgan has only oshape=(3, 64, 64) and ngf=128")
    return _workload("dcgan", (batch_size, random_len), dtype, layout=layout)


@_family
def mobilenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Shape = _IMAGE,
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Workload:
    shape = (batch_size, *image_shape)
    return _workload("mobilenet", shape, dtype, num_classes=num_classes, layout=layout)


@_family
def densenet(
    densenet_size: int = 121,
    classes: int = 1000,
    batch_size: int = 4,
    image_shape: Shape = _IMAGE,
    dtype: str = "float32",
) -> Workload:
    shape = (batch_size, *image_shape)
    return _workload(f"densenet{densenet_size}", shape, dtype, num_classes=classes)
