// A block of threads solves one coupled system, each thread a column. Nothing here allocates or waits for the device.
#include <cuda_runtime.h>

#include "../core/coupled.h"

namespace {

constexpr int kWarp = 32, kMostThreads = 256;

struct BlockTeam {
  using Value = double;
  static constexpr int kWidth = 1;

  static HPF_TEAM int rank() { return threadIdx.x; }
  static HPF_TEAM int size() { return blockDim.x; }
  static HPF_TEAM void sync() { __syncthreads(); }
  static HPF_TEAM double load(const double* from) { return *from; }
  static HPF_TEAM double load(const float* from) { return *from; }
  static HPF_TEAM void store(double* to, double value) { *to = value; }
  static HPF_TEAM void prefetch(const double*, int64_t) {}
  // No thread takes a column beyond the last.
  static HPF_TEAM double leading(double value, int64_t) { return value; }
  static HPF_TEAM double total(double value) { return value; }
};

// Whole warps that cover the window.
unsigned count_threads(const CoupledLayout& layout) {
  return static_cast<unsigned>(smaller((layout.window + kWarp - 1) / kWarp * kWarp, kMostThreads));
}

// Blocks take the series in turn, which bounds the workspace however many there are.
int64_t count_blocks(const HpfCoupled& problem, const CoupledLayout& layout) {
  constexpr int64_t kMostBlocks = 4096, kWorkspaceDoubles = (int64_t{2} << 30) / sizeof(double);
  const int64_t affordable = kWorkspaceDoubles / layout.size;
  return smaller(smaller(problem.series, kMostBlocks), affordable > 1 ? affordable : 1);
}

__global__ void __launch_bounds__(kMostThreads)
    hpf_coupled(const HpfCoupled problem, const CoupledLayout layout, double* workspace, int* flags) {
  double* const work = workspace + blockIdx.x * layout.size;
  int found = 0;
  for (int64_t series = blockIdx.x; series < problem.series; series += gridDim.x) {
    found |= run_coupled<BlockTeam>(problem, layout, series, work);
    __syncthreads();
  }
  if (flags && found) atomicOr(flags, found);
}

}  // namespace

int64_t hpf_coupled_cuda_workspace_bytes(const HpfCoupled* problem) {
  const CoupledLayout layout = plan_coupled(*problem);
  return count_blocks(*problem, layout) * layout.size * sizeof(double);
}

const char* hpf_coupled_cuda(const HpfCoupled* problem, void* workspace, int* flags, int device, void* stream) {
  const CoupledLayout layout = plan_coupled(*problem);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(count_blocks(*problem, layout)));
  config.blockDim = dim3(count_threads(layout));
  config.stream = static_cast<cudaStream_t>(stream);
  // This library has its own copy of the runtime, which does not know torch's current device.
  cudaError_t error = cudaSetDevice(device);
  if (error == cudaSuccess)
    error = cudaLaunchKernelEx(&config, hpf_coupled, *problem, layout, static_cast<double*>(workspace), flags);
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
