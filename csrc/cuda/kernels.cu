// One thread solves one channel of one series, or one piece of it. Nothing here allocates or waits for the device.
#include <cuda_runtime.h>

#include <algorithm>

#include "../core/tasks.h"
#include "tile.cuh"

// It spares each thread a copy of the arguments, but is an error below compute capability 7.0.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define HPF_CONSTANT const
#else
#define HPF_CONSTANT const __grid_constant__
#endif

namespace {

// Blocks take tiles in turn, which bounds the workspace however many series there are.
constexpr int64_t kMaxBlocks = 4096, kWorkspaceBytes = int64_t{2} << 30;
// More systems than this give every multiprocessor a warp without being cut.
constexpr int64_t kMostSystemsToCut = 2048;

bool should_cut(const HpfProblem& problem) { return can_cut(problem) && count_systems(problem) <= kMostSystemsToCut; }

// The blocks of a launch whose threads each need `size` doubles of workspace.
struct Blocks {
  int64_t count, doubles;

  Blocks(int64_t threads, int64_t size) {
    const int64_t affordable = 1 + kWorkspaceBytes / (size * kBlock * static_cast<int64_t>(sizeof(double)));
    count = smaller(smaller((threads + kBlock - 1) / kBlock, kMaxBlocks), affordable);
    doubles = count * size * kBlock;
  }
};

Blocks blocks_of_systems(const HpfProblem& problem) { return {count_systems(problem), plan_layout(problem).size}; }

Blocks blocks_of_pieces(const HpfProblem& problem, const Lanes& lanes) {
  return {lanes.count(problem), plan_stream(problem, lanes.rows).size};
}

// Calls work(tile) for each tile of this block.
template <class Work>
__device__ void for_each_tile(const HpfProblem& problem, const Lanes& lanes, double* workspace, int64_t size,
                              int* flags, Work work) {
  __shared__ Staging staging;
  const int64_t block = blockIdx.x, stride = int64_t{gridDim.x} * kBlock;
  CudaTile tile{problem, lanes, staging, {workspace + block * size * kBlock + threadIdx.x}, block * kBlock, 0};
  for (; tile.first < lanes.count(problem); tile.first += stride) work(tile);
  if (flags && tile.flags) atomicOr(flags, tile.flags);
}

template <int P>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_systems(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT Layout layout, double* workspace, int* flags) {
  for_each_tile(problem, Lanes{}, workspace, layout.size, flags,
                [&](CudaTile& tile) { run_tile<P>(problem, layout, tile); });
}

template <int P, bool kSummarize>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_pieces(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT StreamLayout layout, HPF_CONSTANT Cut cut,
               HPF_CONSTANT Lanes lanes, double* workspace, int* flags) {
  for_each_tile(problem, lanes, workspace, layout.size, flags, [&](CudaTile& tile) {
    if constexpr (kSummarize) summarize_pieces<P>(problem, layout, cut, tile);
    else solve_pieces<P>(problem, layout, cut, tile);
  });
}

template <bool kFinish>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_join(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT Cut cut, int* flags) {
  const int64_t system = int64_t{blockIdx.x} * kBlock + threadIdx.x;
  if (system >= count_systems(problem)) return;
  if constexpr (kFinish) finish_pieces(problem, cut, system);
  else if (const int found = join_pieces(problem, cut, system); flags && found) atomicOr(flags, found);
}

// Launches kernels on one stream, until the first of them fails.
struct Queue {
  cudaStream_t stream;
  cudaError_t error = cudaSuccess;

  template <class Kernel, class... Arguments>
  void launch(int64_t blocks, Kernel kernel, Arguments... arguments) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kBlock);
    config.stream = stream;
    if (error == cudaSuccess) error = cudaLaunchKernelEx(&config, kernel, arguments...);
  }
};

// The workspace starts with the summaries.
template <int P>
void launch_pieces(const HpfProblem& problem, double* workspace, int* flags, Queue& queue) {
  Cut cut = plan_cut(problem);
  cut.summaries = workspace;
  double* tiles = workspace + cut.summaries_size(problem);
  const auto sweep_all = [&](auto kernel) {
    for (const Lanes& lanes : {cut.even, cut.last}) {
      const int64_t blocks = blocks_of_pieces(problem, lanes).count;
      queue.launch(blocks, kernel, problem, plan_stream(problem, lanes.rows), cut, lanes, tiles, flags);
    }
  };
  const int64_t join_blocks = (count_systems(problem) + kBlock - 1) / kBlock;
  sweep_all(hpf_pieces<P, true>);
  queue.launch(join_blocks, hpf_join<false>, problem, cut, flags);
  if (problem.task == HPF_SCORE) return;
  sweep_all(hpf_pieces<P, false>);
  queue.launch(join_blocks, hpf_join<true>, problem, cut, flags);
}

struct Launcher {
  template <int P>
  static cudaError_t run(const HpfProblem& problem, double* workspace, int* flags, cudaStream_t stream) {
    Queue queue{stream};
    if constexpr (P > 0) {
      if (should_cut(problem)) {
        launch_pieces<P>(problem, workspace, flags, queue);
        return queue.error;
      }
    }
    queue.launch(blocks_of_systems(problem).count, hpf_systems<P>, problem, plan_layout(problem), workspace, flags);
    return queue.error;
  }
};

}  // namespace

#define HPF_TEXT(...) #__VA_ARGS__
#define HPF_EXPANDED_TEXT(...) HPF_TEXT(__VA_ARGS__)

const char* hpf_cuda_architectures() { return HPF_EXPANDED_TEXT(__CUDA_ARCH_LIST__); }

const char* hpf_cuda_probe(int device) {
  // Asking for a kernel's attributes loads it, which fails wherever a launch would for want of a driver or of code.
  cudaFuncAttributes attributes;
  cudaError_t error = cudaSetDevice(device);
  if (error == cudaSuccess) error = cudaFuncGetAttributes(&attributes, hpf_systems<0>);
  return error == cudaSuccess ? nullptr : cudaGetErrorName(error);
}

int64_t hpf_cuda_workspace_bytes(const HpfProblem* pointer) {
  const HpfProblem& problem = *pointer;
  if (!should_cut(problem)) return blocks_of_systems(problem).doubles * sizeof(double);
  const Cut cut = plan_cut(problem);
  const int64_t tiles =
      std::max(blocks_of_pieces(problem, cut.even).doubles, blocks_of_pieces(problem, cut.last).doubles);
  return (cut.summaries_size(problem) + tiles) * sizeof(double);
}

const char* hpf_run_cuda(const HpfProblem* problem, void* workspace, int* flags, int device, void* stream) {
  // This library has its own copy of the runtime, which does not know torch's current device.
  cudaError_t error = cudaSetDevice(device);
  if (error == cudaSuccess)
    error =
        for_bandwidth<Launcher>(*problem, static_cast<double*>(workspace), flags, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
