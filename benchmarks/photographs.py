"""Crops of the real photographs that scikit-image and scikit-learn ship."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import resources

import numpy as np
from numpy.typing import NDArray
from PIL import Image

FOR_CALIBRATION = (
    *("astronaut.png", "motorcycle_left.png", "ihc.png", "flower.jpg"),
    *("grass.png", "coins.png"),
)
UNSEEN = ("chelsea.png", "coffee.png", "rocket.jpg", "china.jpg", "camera.png", "retina.jpg")
# Of ImageNet's red, green and blue.
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@cache
def photograph(name: str) -> Image.Image:
    package = "sklearn.datasets.images" if name in ("china.jpg", "flower.jpg") else "skimage.data"
    with resources.files(package).joinpath(name).open("rb") as file:
        return Image.open(file).convert("RGB")


def crops(names: Sequence[str], count: int, side: int = 224) -> Iterator[NDArray[np.float32]]:
    """Seeded squares from each photograph in turn, as batches of one for ImageNet's networks."""
    rng = np.random.default_rng(0)
    for i in range(count):
        image = photograph(names[i % len(names)])
        size = rng.uniform(0.4, 1) * min(image.size)
        left, top = (rng.uniform(0, length - size) for length in image.size)
        crop = image.resize((side, side), box=(left, top, left + size, top + size))
        pixels = (np.asarray(crop, np.float32) / 255 - MEAN) / DEVIATION
        yield np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
