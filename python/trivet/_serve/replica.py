"""What Ray Serve runs on the cluster."""

import ray
from ray import serve
from starlette.applications import Starlette

from trivet._core import set_num_threads
from trivet._serve.application import build
from trivet._serve.settings import Settings


@serve.ingress()
class Trivet:
    """A replica. Its name shows in Ray's logs and dashboard."""

    def __init__(self, stored: ray.ObjectRef, settings: Settings, threads: int) -> None:
        # The node's environment may hold a thread count, and Ray leaves that as it is.
        set_num_threads(threads)
        self._application = build(ray.get(stored), settings)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._application
