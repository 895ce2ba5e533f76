"""What Ray Serve runs on the cluster."""

import os

import ray
from ray import serve
from starlette.applications import Starlette

from trivet._ray.share import Share
from trivet._serve.application import build
from trivet._serve.settings import Settings


@serve.ingress()
class Trivet:
    """A replica. Its name shows in Ray's logs and dashboard."""

    def __init__(self, stored: ray.ObjectRef, settings: Settings, share: Share) -> None:
        share.limit_threads()
        if share.device == "cpu":  # A pickle takes the best device that it can see.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._application = build(ray.get(stored), settings)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._application
