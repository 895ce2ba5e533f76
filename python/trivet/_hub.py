"""Models on the Hugging Face hub."""

import glob
import re
from pathlib import Path

from trivet._errors import InputError, ModelError
from trivet._extras import text_library

PREFIX = "hf:"
# A repository often has the same weights in other formats too.
_CHECKPOINT = ["*.json", "*.jinja", "*vocab.txt", "model*.safetensors", "*/model.safetensors"]
_PART_NUMBER = re.compile(r"(?<=-)\d{5}(?=-of-\d{5}\.gguf$)")


def local_path(source: str) -> str:
    """Downloads `hf:OWNER/NAME[@REVISION][/FILE]`, unless the cache has it. A path stays as is."""
    if not source.startswith(PREFIX):
        return source
    parts = source.removeprefix(PREFIX).split("/")
    name, _, revision = "/".join(parts[:2]).partition("@")
    file = "/".join(parts[2:])
    hub = text_library("huggingface_hub")
    # The stars bring in the other parts of a split GGUF file, and a file's external data.
    wanted = [_PART_NUMBER.sub("*", glob.escape(file)) + "*"] if file else _CHECKPOINT
    try:
        folder = hub.snapshot_download(name, revision=revision or None, allow_patterns=wanted)
    except hub.errors.HFValidationError as error:
        raise InputError(f'"{source}" is not a name on the hub: {error}') from error
    except (hub.errors.HfHubHTTPError, hub.errors.LocalEntryNotFoundError) as error:
        raise ModelError(f'cannot download "{source}": {error}') from error
    return str(Path(folder, file))
