"""The application behind `trivet serve`, for any ASGI server and for Ray Serve."""

import uuid
from collections.abc import Mapping
from typing import Any

from trivet._extras import require_server
from trivet._model import Model
from trivet._ray.share import Share

require_server(ImportError)

from starlette.applications import Starlette  # noqa: E402

from trivet._serve.application import build, open_source  # noqa: E402

__all__ = ["app", "deployment"]


def app(source: Any, **options: Any) -> Starlette:
    """An ASGI application that serves one model. A source is compiled here, at once.

    Args:
        source: a `Generator`, an `Embedder`, a `Reranker`, a compiled model, a name on the hub,
            an artifact's path, or any source of `trivet.compile`.
        options: `name`, `task`, `api_key` and the limits, as the command has them, and the
            keywords of `trivet.compile`.
    """
    return build(*open_source(source, options))


def deployment(
    source: Any,
    *,
    replicas: int = 1,
    num_cpus: float = 1,
    num_gpus: float | None = None,
    ray_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """The same application, for `ray.serve.run`. A source is compiled here, and by no replica.

    Args:
        source, options: as for `app`. The limits hold for each replica.
        replicas: how many copies of the model serve.
        num_cpus: what each replica reserves. It has a thread for each whole CPU, and at least one.
        num_gpus: what each replica reserves; by default one if a target is CUDA's, else none.
        ray_options: more keywords for `ray.serve.deployment`, such as `max_replicas_per_node`.
    """
    import ray.serve

    from trivet._serve.replica import Trivet

    extra = dict(ray_options or {})
    reserved = {"num_cpus": num_cpus, "num_gpus": num_gpus, **extra.pop("ray_actor_options", {})}
    share = Share(reserved["num_cpus"], reserved["num_gpus"])
    served, settings = open_source(source, options)
    share = share.for_model(served if isinstance(served, Model) else served._model)
    reserved["num_gpus"] = share.num_gpus or 0
    reserved["runtime_env"] = _made_unique(reserved.get("runtime_env") or {})
    usual = {
        # Ray holds back what is past this, and the replica is to refuse that itself.
        "max_ongoing_requests": 2 * settings.max_requests,
        "logging_config": {"enable_access_log": False},
        **({} if "autoscaling_config" in extra else {"num_replicas": replicas}),
    }
    replica = ray.serve.deployment(Trivet, ray_actor_options=reserved, **usual | extra)
    # Each pickles as its artifact, which the object store then carries to the nodes.
    return replica.bind(ray.put(served), settings, share)


def _made_unique(runtime_env: Mapping[str, Any]) -> dict[str, Any]:
    """An environment that no running replica has, so that Ray replaces them all.

    Ray tells deployments apart by a version that it draws from `random`. A program that seeds that
    draws the same one each time, and the replicas of its last model would go on answering.
    """
    variables = {**runtime_env.get("env_vars", {}), "TRIVET_DEPLOYMENT": uuid.uuid4().hex}
    return {**runtime_env, "env_vars": variables}
