// One thread solves one channel of one series. Nothing here allocates or waits for the device.
#include <cuda_runtime.h>

#include "../core/tasks.h"
#include "tile.cuh"

namespace {

// Blocks take tiles in turn, which bounds the workspace however many series there are.
constexpr int64_t kMaxBlocks = 4096, kWorkspaceBytes = int64_t{2} << 30;

int64_t block_bytes(const HpfProblem& problem) { return plan_layout(problem).size * kBlock * sizeof(double); }

int64_t count_blocks(const HpfProblem& problem) {
  const int64_t tiles = (count_systems(problem) + kBlock - 1) / kBlock;
  return smaller(smaller(tiles, kMaxBlocks), 1 + kWorkspaceBytes / block_bytes(problem));
}

template <int P>
__global__ void __launch_bounds__(kBlock, 1)
    solve_tiles(const __grid_constant__ HpfProblem problem, const __grid_constant__ Layout layout, double* workspace,
                int* flags) {
  __shared__ Staging staging;
  const int64_t block = blockIdx.x, stride = int64_t{gridDim.x} * kBlock;
  CudaTile tile{problem, staging, {workspace + block * layout.size * kBlock + threadIdx.x}, block * kBlock, 0};
  for (; tile.first < count_systems(problem); tile.first += stride) run_tile<P>(problem, layout, tile);
  if (flags && tile.flags) atomicOr(flags, tile.flags);
}

struct Launcher {
  template <int P>
  static cudaError_t run(const HpfProblem& problem, double* workspace, int* flags, cudaStream_t stream) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(count_blocks(problem)));
    config.blockDim = dim3(kBlock);
    config.stream = stream;
    return cudaLaunchKernelEx(&config, solve_tiles<P>, problem, plan_layout(problem), workspace, flags);
  }
};

}  // namespace

#define HPF_TEXT(...) #__VA_ARGS__
#define HPF_EXPANDED_TEXT(...) HPF_TEXT(__VA_ARGS__)

const char* hpf_cuda_architectures() { return HPF_EXPANDED_TEXT(__CUDA_ARCH_LIST__); }

int64_t hpf_cuda_workspace_bytes(const HpfProblem* problem) { return count_blocks(*problem) * block_bytes(*problem); }

const char* hpf_run_cuda(const HpfProblem* problem, void* workspace, int* flags, int device, void* stream) {
  // This library has its own copy of the runtime, which does not know torch's current device.
  cudaError_t error = cudaSetDevice(device);
  if (error == cudaSuccess)
    error = for_bandwidth<Launcher>(*problem, static_cast<double*>(workspace), flags, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
