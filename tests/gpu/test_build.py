"""What the build asks of nvcc, and what it reports when nvcc fails. A script stands in for nvcc and nvidia-smi."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "csrc"
CUDA_12 = """
case $1 in
  --version) echo "Cuda compilation tools, release 12.8, V12.8.93" ;;
  --list-gpu-code) printf 'sm_%s\\n' 50 60 61 70 75 80 86 90 100 120 ;;
  *) echo "$@" > "$0.arguments"
     echo '#$ gcc -Werror'; echo 'host_config.h:143: error: unsupported GNU version!'; exit 1 ;;
esac
"""

pytestmark = pytest.mark.skipif(shutil.which("cmake") is None, reason="needs cmake")


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    """Configures the build, which must succeed, and gives its report on CUDA and the code that it asked for."""
    folder = tmp_path_factory.mktemp("build")

    def run(nvcc=CUDA_12, gpus="exit 9", **variables):
        for name, script in (("nvcc", nvcc), ("nvidia-smi", gpus)):
            (folder / name).write_text(f"#!/bin/sh\n{script}")
            (folder / name).chmod(0o755)
        (folder / "nvcc.arguments").write_text("")
        clean = {key: value for key, value in os.environ.items() if "CUDA" not in key}
        environment = clean | variables | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run(["cmake", "-S", SOURCE, "-B", folder / "out"], env=environment, check=True, capture_output=True)
        code = re.findall(r",code=(\w+)", (folder / "nvcc.arguments").read_text())
        return (folder / "out" / "cuda_build.h").read_text(), code

    return run


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ["compute_70"]),
        ({"gpus": "printf '8.6\\n8.6\\n6.1\\n'"}, ["sm_86", "sm_61", "compute_70"]),
        ({"gpus": "echo 13.0"}, ["compute_70"]),
        ({"CUDAARCHS": "80-real;90"}, ["sm_80", "sm_90", "compute_90"]),
        ({"CUDAARCHS": "all-major"}, ["sm_70", "sm_80", "sm_90", "sm_100", "sm_120", "compute_70"]),
    ],
)
def test_machine_code_is_for_the_gpus_at_hand_or_those_asked_for(configure, given, expected):
    assert configure(**given)[1] == expected


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({}, "the build with CUDA 12.8 failed: host_config.h:143: error: unsupported GNU version!"),
        ({"nvcc": "echo 'no licence' >&2; exit 1"}, "nvcc does not run: no licence"),
        ({"HPFILTER_CUDA": "OFF"}, "HPFILTER_CUDA was OFF"),
    ],
)
def test_a_failure_leaves_a_cpu_build_that_knows_the_reason(configure, given, reason):
    assert reason in configure(**given)[0]
