"""What can be proved about the coupled smoother's CUDA kernel on a machine that has no GPU."""

import os
import re
import subprocess
import sys

import pytest

from hpfilter_train.solver import native
from tests.gpu.test_kernels_without_a_gpu import HERE, SOURCE, needs_nvcc


@pytest.mark.skipif(sys.platform != "linux", reason="needs the sanitizers and std::jthread of GCC")
def test_the_cuda_source_matches_the_cpu_under_the_sanitizers(tmp_path):
    library, program = native.library_path(), tmp_path / "compare"
    flags = ["-std=c++20", "-O0", "-pthread", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    paths = [f"-I{HERE / 'shim'}", f"-I{SOURCE}", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["g++", *flags, HERE / "shim" / "compare_coupled.cpp", *paths, "-o", program], check=True)
    # The leak check needs ptrace, which containers often forbid.
    done = subprocess.run(program, capture_output=True, text=True, env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert done.stdout.endswith("14 cases, 0 failures\n"), done.stdout + done.stderr
    assert done.returncode == 0


@needs_nvcc
def test_the_kernel_builds_without_spills(tmp_path):
    command = ["nvcc", "-std=c++17", "-O3", "-arch=sm_80", "-Xptxas=-v", "-cubin", SOURCE / "cuda" / "coupled.cu"]
    log = subprocess.run([*command, "-o", tmp_path / "coupled"], capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
