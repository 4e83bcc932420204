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
constexpr int64_t kMaxBlocks = 4096, kWorkspaceDoubles = (int64_t{2} << 30) / sizeof(double);
// More systems than this give every multiprocessor a warp without being cut.
constexpr int64_t kMostSystemsToCut = 2048;
// Every GPU gives a block 48 KB without being asked, and share_starts takes a little of that.
constexpr int kMostSharedRows = 47 * 1024 / (kPitch * sizeof(double));

// The longest block of steps that fits. Multiples of 4 keep to whole sectors of memory.
BlockLayout plan_shared_blocks(const HpfProblem& problem) {
  int steps = kBlock;
  while (plan_blocks(problem, steps, false).size > kMostSharedRows) steps -= 4;
  return plan_blocks(problem, steps, false);
}

Cut plan_gpu_cut(const HpfProblem& problem) {
  // Shorter pieces would spend too much of the traffic on their summaries. The lanes are enough to fill any GPU.
  constexpr int64_t kShortest = 384, kLongest = 2048, kEnoughLanes = 1 << 16;
  const BlockLayout layout = plan_shared_blocks(problem);
  const int64_t rows = std::clamp(count_systems(problem) * problem.steps / kEnoughLanes, kShortest, kLongest);
  Cut cut = plan_cut(problem, kBlock, rows / layout.steps * layout.steps, layout, true);
  cut.even.across_systems = true;
  return cut;
}

bool should_cut(const HpfProblem& problem) {
  return can_cut(problem) && count_systems(problem) <= kMostSystemsToCut &&
         plan_gpu_cut(problem).memory_size(problem) <= kWorkspaceDoubles;
}

// The launch over whole systems: its blocks, and the doubles of workspace that each thread needs.
struct Blocks {
  int64_t size, count;

  explicit Blocks(const HpfProblem& problem) {
    const int64_t rows = problem.steps - problem.bandwidth;
    size = can_take_blocks(problem) ? checkpoints_size(problem, plan_shared_blocks(problem), rows, 1)
                                    : plan_layout(problem).size;
    const int64_t affordable = std::max<int64_t>(kWorkspaceDoubles / std::max<int64_t>(size * kBlock, 1), 1);
    count = std::min({(count_systems(problem) + kBlock - 1) / kBlock, kMaxBlocks, affordable});
  }
};

// Calls work(tile, workspace), which returns its flags, for each tile of this block.
template <class Work>
__device__ void for_each_tile(const HpfProblem& problem, double* workspace, int64_t size, int* flags, Work work) {
  const int64_t block = blockIdx.x, stride = int64_t{gridDim.x} * kBlock;
  const Column<kBlock> own{size ? workspace + block * size * kBlock + threadIdx.x : nullptr};
  int found = 0;
  for (int64_t first = block * kBlock; first < count_systems(problem); first += stride)
    found |= work(SharedTile(problem, Lanes{}, first), own);
  if (flags && found) atomicOr(flags, found);
}

// Any task, in several passes over the workspace.
template <int P>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_systems(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT Layout layout, double* workspace, int* flags) {
  for_each_tile(problem, workspace, layout.size, flags, [&](SharedTile staging, Column<kBlock> work) {
    GlobalTile tile{staging, work};
    run_tile<P>(problem, layout, tile);
    return tile.flags;
  });
}

// The fit, its gradients or its score with one penalty, in shared memory.
template <int P>
__global__ void __launch_bounds__(kBlock, 1) hpf_fused(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT BlockLayout layout,
                                                       double* workspace, int64_t size, int* flags) {
  for_each_tile(problem, workspace, size, flags, [&](SharedTile tile, Column<kBlock> saved) {
    solve_whole<P>(problem, layout, tile, saved);
    return tile.flags;
  });
}

template <int P, bool kSummarize>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_pieces(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT Cut cut, int* flags) {
  SharedTile tile(problem, cut.lanes(blockIdx.x), cut.first_lane(blockIdx.x));
  const Column<kBlock> saved{cut.checkpoints(blockIdx.x) + threadIdx.x};
  if constexpr (kSummarize) summarize_pieces<P>(problem, cut, tile, saved);
  else sweep_pieces_back<P>(problem, cut, tile, saved);
  if (flags && tile.flags) atomicOr(flags, tile.flags);
}

template <int P>
__global__ void __launch_bounds__(kBlock, 1)
    hpf_join(HPF_CONSTANT HpfProblem problem, HPF_CONSTANT Cut cut, JoinLevel level, int* flags) {
  const int64_t at = int64_t{blockIdx.x} * kBlock + threadIdx.x, system = at / level.jobs;
  if (system >= count_systems(problem)) return;
  if (const int found = run_join<P>(problem, cut, level, system, at % level.jobs); flags && found)
    atomicOr(flags, found);
}

// Launches kernels on one stream, until the first of them fails.
struct Queue {
  cudaStream_t stream;
  cudaError_t error = cudaSuccess;

  template <class Kernel, class... Arguments>
  void launch(int64_t blocks, int shared_rows, Kernel kernel, Arguments... arguments) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kBlock);
    config.dynamicSmemBytes = shared_rows * kPitch * sizeof(double);
    config.stream = stream;
    if (error == cudaSuccess) error = cudaLaunchKernelEx(&config, kernel, arguments...);
  }
};

template <int P>
void launch_pieces(const HpfProblem& problem, double* workspace, int* flags, Queue& queue) {
  Cut cut = plan_gpu_cut(problem);
  cut.memory = workspace;
  const auto launch_level = [&](const JoinLevel& level) {
    const int64_t blocks = (count_systems(problem) * level.jobs + kBlock - 1) / kBlock;
    queue.launch(blocks, 0, hpf_join<P>, problem, cut, level, flags);
  };
  queue.launch(cut.tiles, cut.layout.size, hpf_pieces<P, true>, problem, cut, flags);
  for_each_join_level(problem, cut, launch_level);
  if (problem.task == HPF_SCORE) return;
  queue.launch(cut.tiles, cut.layout.size, hpf_pieces<P, false>, problem, cut, flags);
  for_each_finishing_level(problem, cut, launch_level);
}

struct Launcher {
  template <int P>
  static cudaError_t run(const HpfProblem& problem, double* workspace, int* flags, cudaStream_t stream) {
    Queue queue{stream};
    const Blocks blocks(problem);
    if (!can_take_blocks(problem)) {
      queue.launch(blocks.count, kBlock, hpf_systems<P>, problem, plan_layout(problem), workspace, flags);
    } else if constexpr (P > 0) {
      const BlockLayout layout = plan_shared_blocks(problem);
      if (should_cut(problem)) launch_pieces<P>(problem, workspace, flags, queue);
      else queue.launch(blocks.count, layout.size, hpf_fused<P>, problem, layout, workspace, blocks.size, flags);
    }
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
  const Blocks blocks(problem);
  const int64_t whole = blocks.count * blocks.size * kBlock;
  return (should_cut(problem) ? plan_gpu_cut(problem).memory_size(problem) : whole) * sizeof(double);
}

const char* hpf_run_cuda(const HpfProblem* problem, void* workspace, int* flags, int device, void* stream) {
  // This library has its own copy of the runtime, which does not know torch's current device.
  cudaError_t error = cudaSetDevice(device);
  if (error == cudaSuccess)
    error =
        for_bandwidth<Launcher>(*problem, static_cast<double*>(workspace), flags, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
