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
    assert done.stdout.endswith("161 cases, 0 failures\n"), done.stdout + done.stderr
    assert done.returncode == 0


@needs_nvcc
def test_the_kernels_build_without_spills(tmp_path):
    command = ["nvcc", "-std=c++17", "-O3", "-arch=sm_80", "-Xptxas=-v", "-cubin", SOURCE / "cuda" / "kernels.cu"]
    log = subprocess.run([*command, "-o", tmp_path / "kernels"], capture_output=True, text=True, check=True).stderr
    spills = {}
    for section in log.split("Compiling entry function")[1:]:
        if kernel := re.match(r" '\S*(hpf_systems|hpf_pieces)ILi([1-4])E(Lb\d)?", section):
            spills[kernel.groups()] = sum(map(int, re.findall(r"(\d+) bytes spill", section)))
    assert len(spills) == 12
    assert {kernel: size for kernel, size in spills.items() if size} == {}
