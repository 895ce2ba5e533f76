"""The Open Inference Protocol over REST, with Triton's extension for binary tensors."""

from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trivet import _core
from trivet._errors import InputError, ModelError
from trivet._model import Model
from trivet._serve import tensors
from trivet._serve.forms import Form, Items, aside, check_name, only, read
from trivet._serve.gate import Gate, Handler
from trivet._serve.replies import json_response
from trivet._serve.rows import Tensors
from trivet._serve.stacker import Inference, Stacker

_JSON_LENGTH = "Inference-Header-Content-Length"
_VERSION = "1"
_Size = Annotated[int, Field(ge=0, lt=2**63)]


class _InputParameters(Form):
    binary_data_size: _Size | None = None
    content_type: Annotated[str, only("np")] = "np"  # MLServer's clients say so of an array.


class _Input(Form):
    name: str
    shape: Annotated[Items[_Size], Field(max_length=16)]
    datatype: str
    parameters: _InputParameters = _InputParameters()
    data: list[Any] | None = None


class _OutputParameters(Form):
    binary_data: bool | None = None


class _Output(Form):
    name: str
    parameters: _OutputParameters = _OutputParameters()


class _Parameters(Form):
    binary_data_output: bool = False
    content_type: Annotated[str, only("np")] = "np"


class _InferenceForm(Form):
    id: str | None = None
    model_name: str | None = None  # KServe's client repeats it here.
    parameters: _Parameters = _Parameters()
    inputs: Items[_Input]
    outputs: Items[_Output] = Field(default_factory=list)


def routes(model: Model, gate: Gate) -> list[Route]:
    if model.states:
        raise ModelError("a model with state cannot be served, since no request has a stream")
    model.prepare()
    name, path = gate.settings.name, "/v2/models/{name:path}"
    server = {"name": "trivet", "version": _core.version(), "extensions": ["binary_tensor_data"]}
    metadata = {
        "name": name,
        "versions": [_VERSION],
        "platform": "trivet",
        "inputs": [tensors.describe(x) for x in model.inputs],
        "outputs": [tensors.describe(x) for x in model.outputs],
    }

    def telling(facts: dict[str, Any]) -> Handler:
        async def tell(request: Request) -> Response:
            _check_path(request, name)
            return json_response(facts)

        return tell

    return [
        gate.post(f"{path}/infer", _Endpoint(model, gate).answer, gate.settings.max_tensor_bytes),
        gate.get("/v2", telling(server)),
        gate.get(f"{path}/ready", telling({"name": name, "ready": True})),
        gate.get(path, telling(metadata)),
    ]


class _Endpoint:
    def __init__(self, model: Model, gate: Gate) -> None:
        self._name = gate.settings.name
        self._inputs = {x.name: x for x in model.inputs}
        self._outputs = [x.name for x in model.outputs]
        self._stacker = Stacker(model, gate.settings.max_batch_rows, gate.metrics)

    async def answer(self, request: Request, body: bytearray) -> Response:
        _check_path(request, self._name)
        length = _json_length(request, body)
        form, job = await aside(length, self._read, body, length)
        await self._stacker.finish(job)
        size = sum(x.nbytes for x in job.outputs.values())
        return await aside(size, self._response, form, job.outputs)

    def _read(self, body: bytearray, length: int) -> tuple[_InferenceForm, Inference]:
        form, rest = read(_InferenceForm, body[:length]), memoryview(body)[length:]
        check_name(form.model_name, self._name)
        _check_names("input", [x.name for x in form.inputs], list(self._inputs))
        _check_names("output", [x.name for x in form.outputs], self._outputs)
        sizes = [x.parameters.binary_data_size or 0 for x in form.inputs]
        if sum(sizes) != len(rest):
            raise InputError(f"{len(rest)} bytes follow the JSON, and its inputs say {sum(sizes)}")
        feed = {}
        for given, size in zip(form.inputs, sizes, strict=True):
            feed[given.name], rest = self._array(given, rest[:size]), rest[size:]
            given.data = None  # Its lists take many times the memory of the array.
        return form, Inference(feed)

    def _array(self, given: _Input, binary: memoryview) -> Any:
        tensor = self._inputs[given.name]
        if given.datatype != (datatype := tensors.datatype(tensor.dtype)):
            raise InputError(f'the datatype of "{given.name}" should be {datatype}')
        if (given.data is None) == (given.parameters.binary_data_size is None):
            raise InputError(f'"{given.name}" should have either data or a binary_data_size')
        if given.data is None:
            return tensors.from_bytes(tensor, given.shape, binary)
        return tensors.from_lists(tensor, given.shape, given.data)

    def _response(self, form: _InferenceForm, arrays: Tensors) -> Response:
        outputs, binary = [], []
        for wanted in form.outputs or [_Output(name=name) for name in self._outputs]:
            x, own_choice = arrays[wanted.name], wanted.parameters.binary_data
            output = {"name": wanted.name, "datatype": tensors.datatype(x.dtype), "shape": x.shape}
            if form.parameters.binary_data_output if own_choice is None else own_choice:
                binary.append(x.tobytes())
                outputs.append({**output, "parameters": {"binary_data_size": x.nbytes}})
            else:
                outputs.append({**output, "data": tensors.to_list(x)})
        head = {"model_name": self._name, "model_version": _VERSION, "id": form.id or ""}
        text = to_json({**head, "outputs": outputs}, inf_nan_mode="strings")
        if not binary:
            return Response(text, media_type="application/json")
        headers = {_JSON_LENGTH: str(len(text))}
        return Response(b"".join([text, *binary]), 200, headers, "application/octet-stream")


def _check_path(request: Request, name: str) -> None:
    """A name from the hub has a slash, so the router cannot tell where a version begins."""
    check_name(request.path_params.get("name", name).removesuffix(f"/versions/{_VERSION}"), name)


def _json_length(request: Request, body: bytearray) -> int:
    given = request.headers.get(_JSON_LENGTH, str(len(body)))
    if not given.isdecimal() or len(given) > 20 or int(given) > len(body):
        raise InputError(f"{_JSON_LENGTH} should be a count of the body's bytes")
    return int(given)


def _check_names(kind: str, names: list[str], known: list[str]) -> None:
    if len(set(names).intersection(known)) != len(names):
        listed = ", ".join(f'"{name}"' for name in known)
        raise InputError(f"an {kind} is unknown or comes twice: the model has {listed}")
