#!/usr/bin/env bash
# Everything that needs a GPU. It builds into build/gpu and installs nothing, so it runs offline with torch 2.11 or
# later, lightning, scipy, pyyaml, mpmath and pytest, and without Hydra or wandb.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}

for tool in cmake nvcc compute-sanitizer; do
  command -v "$tool" >/dev/null || { echo "$tool is not on PATH. Install it, or add CUDA's bin folder." >&2; exit 1; }
done
architecture=$("$python" -c 'import torch; print("%d%d" % torch.cuda.get_device_capability())' 2>/dev/null) ||
  { echo "The torch of $python sees no GPU. Run 'make gpu-check PYTHON=...' with one that does." >&2; exit 1; }

CUDAARCHS=$architecture cmake -S csrc -B build/gpu
cmake --build build/gpu --parallel
export HPFILTER_LIBRARY=$PWD/build/gpu/libhpfilter_native.so
"$python" -c 'from hpfilter_train.solver import native; assert native.cuda_architectures(), native.cuda_build()'

"$python" -m pytest tests/solver tests/gpu/test_training.py -k cuda
# Without the caching allocator each tensor is its own allocation, so an overrun shows.
for check in memcheck racecheck synccheck; do
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$check" --error-exitcode 1 --kernel-name kns=hpf_ \
    "$python" -m tests.gpu.every_kernel
done
"$python" -m benchmarks.solver_speed --device cuda
