"""What kind of model a name on the command line stands for."""

MXNET_SUFFIX = "-symbol.json"


def is_named(model: str) -> bool:
    return model.startswith(("hf:", "random:", "torchvision:", "classic:"))


def is_mxnet(model: str) -> bool:
    return model.lower().endswith(MXNET_SUFFIX)
