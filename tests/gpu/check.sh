#!/usr/bin/env bash
# Everything that needs a GPU, in under ten minutes. It builds into build/gpu and installs nothing, so it runs offline
# with torch 2.11 or later, lightning, scipy, pyyaml, mpmath and pytest, and without Hydra or wandb.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
limit=${SECONDS_ALLOWED:-580}
out=build/gpu

for tool in cmake nvcc compute-sanitizer; do
  command -v "$tool" >/dev/null || { echo "$tool is not on PATH. Install it, or add CUDA's bin folder." >&2; exit 1; }
done
architecture=$("$python" -c 'import torch; print("%d%d" % torch.cuda.get_device_capability())' 2>/dev/null) ||
  { echo "The torch of $python sees no GPU. Run 'make gpu-check PYTHON=...' with one that does." >&2; exit 1; }

CUDAARCHS=$architecture-real cmake -S csrc -B $out
cmake --build $out --parallel
export HPFILTER_LIBRARY=$PWD/$out/libhpfilter_native.so
"$python" -c 'from hpfilter_train.solver import native; assert native.cuda_architectures(), native.cuda_build()'

# Runs a command into a log, within the time that is left. A failure stops no other part.
part() {
  local name=$1 left=$((limit - SECONDS)) code=0
  shift
  timeout --kill-after=5 $((left > 1 ? left : 1)) "$@" >"$out/$name.log" 2>&1 || code=$?
  case $code in
    0) echo "$name: passed" ;;
    124) echo "$name: FAILED to finish within SECONDS_ALLOWED=$limit, see $out/$name.log" ;;
    *) echo "$name: FAILED, see $out/$name.log" ;;
  esac >>$out/summary.txt
}

: >$out/summary.txt
# The timings need the GPU to themselves. The other parts share it.
part speed "$python" -m benchmarks.gpu_speed
cat $out/speed.log
part solver "$python" -m pytest -q tests/solver -k cuda &
part training "$python" -m pytest -q tests/gpu/test_training.py tests/gpu/test_waits.py -k cuda &
# Without the caching allocator each tensor is its own allocation, so an overrun shows.
for check in memcheck racecheck synccheck; do
  PYTORCH_NO_CUDA_MEMORY_CACHING=1 part $check compute-sanitizer --tool $check --error-exitcode 1 \
    --kernel-name kns=hpf_ "$python" -m tests.gpu.every_kernel &
done
wait
cat $out/summary.txt
echo "It took $SECONDS seconds."
! grep -q FAILED $out/summary.txt
