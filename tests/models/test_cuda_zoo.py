"""The machine code of every zoo network for a GPU, as NVIDIA's disassembler reads it."""

import importlib.metadata
import mmap
import re
import struct
import subprocess

import pytest

import trivet

# ELF's magic, and after 14 more bytes its number for CUDA.
CUBIN = re.compile(rb"\x7fELF.{14}\xbe\x00", re.DOTALL)


def disassemble(artifact):
    """Each kernel's instructions, by its name."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    nvdisasm = next(file.locate() for file in files if file.name == "nvdisasm")
    cubin = artifact.with_suffix(".cubin")
    kernels = {}
    with artifact.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for start in [match.start() for match in CUBIN.finditer(data)]:
            (size,) = struct.unpack_from("<I", data, start - 4)
            cubin.write_bytes(data[start : start + size])
            text = subprocess.check_output([nvdisasm, "--print-code", cubin], text=True)
            kernels[re.search(r"\.text\.(\w+)", text)[1]] = text
    return kernels


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("card", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("network", trivet.zoo.names())
def test_spills_nothing_and_multiplies_halves_in_tensor_cores(network, card, precision, tmp_path):
    artifact = tmp_path / "model.trivet"
    trivet.compile(f"zoo:{network}", target=f"cuda:{card}", precision=precision).save(artifact)
    kernels = disassemble(artifact)
    artifact.unlink()

    assert [name for name, code in kernels.items() if re.search(r"\b(STL|LDL)\b", code)] == []
    products = {name for name in kernels if name.startswith(("contract", "attention"))}
    in_tensor_cores = {name for name, code in kernels.items() if "HMMA" in code}
    assert products
    assert in_tensor_cores == (products if precision == "fp16" else set())
