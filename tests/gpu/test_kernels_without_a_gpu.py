"""What can be proved about the CUDA kernels on a machine that has no GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hpfilter_train.solver import native

HERE = Path(__file__).parent
SOURCE = HERE.parents[1] / "csrc"
needs_nvcc = pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")


@pytest.mark.skipif(sys.platform != "linux", reason="needs the sanitizers and std::jthread of GCC")
def test_the_cuda_source_matches_the_cpu_under_the_sanitizers(tmp_path):
    library, program = native.library_path(), tmp_path / "compare"
    flags = ["-std=c++20", "-O0", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    paths = [f"-I{HERE / 'shim'}", f"-I{SOURCE}", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["g++", *flags, HERE / "shim" / "compare.cpp", *paths, "-o", program], check=True)
    # The leak check needs ptrace, which containers often forbid.
    done = subprocess.run(program, capture_output=True, text=True, env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert done.stdout.endswith("190 cases, 0 failures\n"), done.stdout + done.stderr
    assert done.returncode == 0


@pytest.fixture(scope="module")
def doubles_per_cell(tmp_path_factory):
    """What the kernels move through global memory at order 2, by tests/gpu/shim/traffic.cpp."""
    program = tmp_path_factory.mktemp("traffic") / "traffic"
    watching = ["-fsanitize=kernel-address", "--param=asan-instrumentation-with-call-threshold=0"]
    sources = [HERE / "shim" / "traffic.cpp", f"-I{HERE / 'shim'}", f"-I{SOURCE}"]
    subprocess.run(["g++", "-std=c++20", "-O0", "-pthread", *watching, *sources, "-o", program], check=True)

    def count(task, shape, times):
        arguments = map(str, (task, *shape, 2, int(times)))
        done = subprocess.run([program, *arguments], capture_output=True, text=True, check=True)
        print(task, shape, "with times" if times else "on even steps", done.stdout, end="")
        return float(done.stdout.split()[0])

    return count


# The benchmark's lengths and channels. The batches are smaller, which changes nothing for each cell.
@pytest.mark.skipif(sys.platform != "linux", reason="needs the sanitizers and std::jthread of GCC")
@pytest.mark.parametrize(
    ("task", "shape", "times", "least", "most"),
    [
        # Two sweeps read y and the weights, and one writes the fit.
        (native.SOLVE, (16, 350, 10), True, 5, 6),
        (native.SOLVE, (32, 350, 1), True, 5, 6),
        (native.SOLVE, (32, 96, 7), True, 5, 6),
        (native.SOLVE, (32, 10_000, 1), True, 5, 6),
        (native.SOLVE, (1, 1_000_000, 1), False, 5, 6),
        # No other series shares these times, which both sweeps read.
        (native.SOLVE, (1, 1_000_000, 1), True, 7, 8.1),
        (native.GRADIENTS, (16, 350, 10), True, 8, 9),
    ],
)
def test_the_kernels_move_few_doubles_for_each_cell(doubles_per_cell, task, shape, times, least, most):
    assert least <= doubles_per_cell(task, shape, times) <= most


@needs_nvcc
def test_the_kernels_build_without_spills(tmp_path):
    command = ["nvcc", "-std=c++17", "-O3", "-arch=sm_80", "-Xptxas=-v", "-cubin", SOURCE / "cuda" / "kernels.cu"]
    log = subprocess.run([*command, "-o", tmp_path / "kernels"], capture_output=True, text=True, check=True).stderr
    spills = {}
    for section in log.split("Compiling entry function")[1:]:
        if kernel := re.match(r" '\S*(hpf_systems|hpf_fused|hpf_pieces)ILi([1-4])E(Lb\d)?", section):
            spills[kernel.groups()] = sum(map(int, re.findall(r"(\d+) bytes spill", section)))
    assert len(spills) == 16
    assert {kernel: size for kernel, size in spills.items() if size} == {}
