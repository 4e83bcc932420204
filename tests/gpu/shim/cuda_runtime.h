// Enough of the CUDA runtime to run the real kernels and their launch code on the host, under the sanitizers.
// A block's threads are host threads that meet at a barrier, and blocks run one after another.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __shared__ static
#define __CUDA_ARCH_LIST__ 0

struct dim3 {
  unsigned x, y = 1, z = 1;
  dim3(unsigned size = 1) : x(size) {}
};

using cudaStream_t = struct Stream*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidDevice };

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

inline thread_local dim3 threadIdx, blockIdx, gridDim;
// Unlike std::barrier, it does not spin, which is slow with far more threads than cores.
inline thread_local pthread_barrier_t* block_barrier;
inline thread_local double* block_memory;

inline double* dynamic_shared_memory() { return block_memory; }
inline void __syncthreads() { pthread_barrier_wait(block_barrier); }
inline void atomicOr(int* address, int bits) { std::atomic_ref<int>(*address) |= bits; }
inline cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidDevice ? "invalid device ordinal" : "invalid argument";
}

inline const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorInvalidDevice ? "cudaErrorInvalidDevice" : "cudaErrorInvalidValue";
}

struct cudaFuncAttributes {};

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) {
  return cudaSuccess;
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, Arguments... arguments) {
  // The limits of a real launch.
  const unsigned blocks = config->gridDim.x, width = config->blockDim.x;
  if (blocks < 1 || blocks > INT32_MAX || width < 1 || width > 1024 || (sizeof(Arguments) + ...) > 4096)
    return cudaErrorInvalidValue;
  if (config->dynamicSmemBytes > 48 * 1024) return cudaErrorInvalidValue;
  std::vector<double> shared(config->dynamicSmemBytes / sizeof(double), __builtin_nan(""));
  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, nullptr, width);
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < width; ++thread)
    threads.emplace_back([&, thread] {
      threadIdx = thread, gridDim = blocks, block_barrier = &barrier, block_memory = shared.data();
      for (unsigned block = 0; block < blocks; ++block) {
        blockIdx = block;
        kernel(arguments...);
        __syncthreads();
      }
    });
  threads.clear();
  pthread_barrier_destroy(&barrier);
  return cudaSuccess;
}
