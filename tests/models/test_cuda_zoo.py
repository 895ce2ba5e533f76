"""The machine code of every zoo network for a GPU, as NVIDIA's disassembler reads it."""

import importlib.metadata
import mmap
import os
import re
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import trivet

# ELF's magic, and after 14 more bytes its number for CUDA.
CUBIN = re.compile(rb"\x7fELF.{14}\xbe\x00", re.DOTALL)

# By a cubin without its kernel's name. The disassembler is slow, and families share most kernels.
known_instructions = {}


def cubins_of(artifact):
    """By the names of their kernels."""
    with artifact.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        starts = [match.start() for match in CUBIN.finditer(data)]
        cubins = [data[at : at + struct.unpack_from("<I", data, at - 4)[0]] for at in starts]
    return {re.search(rb"\.text\.(\w+)", cubin)[1].decode(): cubin for cubin in cubins}


def instructions(name, cubin):
    """The words of the disassembly, among which is each instruction without its suffixes."""
    key = cubin.replace(name.encode(), b"")
    if key not in known_instructions:
        files = importlib.metadata.files("nvidia-cuda-nvdisasm")
        nvdisasm = next(file.locate() for file in files if file.name == "nvdisasm")
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(cubin)
            text = subprocess.check_output([nvdisasm, "--print-code", file.name], text=True)
        known_instructions[key] = set(re.findall(r"\w+", text))
    return known_instructions[key]


def check(network, gpu, precision, folder, dims=None):
    artifact = folder / "model.trivet"
    options = {"target": f"cuda:{gpu}", "precision": precision, "dims": dims, "cache": False}
    trivet.compile(f"zoo:{network}", **options).save(artifact)
    cubins = cubins_of(artifact)
    artifact.unlink()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        kernels = dict(zip(cubins, pool.map(instructions, cubins, cubins.values()), strict=True))

    assert all("EXIT" in found for found in kernels.values())
    assert [name for name, found in kernels.items() if found & {"STL", "LDL"}] == []
    products = {name for name in kernels if name.startswith(("gemm", "attention"))}
    in_tensor_cores = {name for name, found in kernels.items() if found & {"HMMA", "HGMMA"}}
    assert products
    assert in_tensor_cores == (products if precision == "fp16" else set())


all_precisions = pytest.mark.parametrize("precision", ["fp32", "fp16"])
all_gpus = pytest.mark.parametrize("gpu", ["sm_75", "sm_80", "sm_90"])


@all_precisions
@all_gpus
@pytest.mark.parametrize("network", trivet.zoo.names())
def test_spills_nothing_and_multiplies_halves_in_tensor_cores(network, gpu, precision, tmp_path):
    check(network, gpu, precision, tmp_path)


@all_precisions
@all_gpus
@pytest.mark.parametrize(("batch", "seq"), [(1, 128), (1, 384), (8, 512)])
def test_so_do_the_tilings_for_fixed_sizes(batch, seq, gpu, precision, tmp_path):
    check("bert-base", gpu, precision, tmp_path, {"batch": batch, "seq": seq})
