// Counts the bytes that the kernels read from and write to global memory, as if there were no cache.
//
// Compiled with -fsanitize=kernel-address, every access of memory calls one of the functions below, so the kernels need
// no hooks. It counts those that fall in a tensor or in the workspace.
//
// Usage: traffic TASK SERIES STEPS CHANNELS ORDER TIMES. The weights are shared by the channels, as in the benchmark.
#include <cstdio>

#include "cases.h"

namespace {

struct Range {
  uintptr_t first, end;
};

Range global_memory[16];
int ranges = 0;
int64_t bytes_moved = 0;

template <class Cells>
void watch(const Cells& cells) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(cells.data());
  global_memory[ranges] = {first, first + cells.size() * sizeof(double)};
  ++ranges;
}

}  // namespace

#define UNWATCHED extern "C" __attribute__((no_sanitize_address))

UNWATCHED void __asan_loadN_noabort(void* address, long bytes) {
  const uintptr_t at = reinterpret_cast<uintptr_t>(address);
  for (int range = 0; range < ranges; ++range)
    if (global_memory[range].first <= at && at < global_memory[range].end)
      __atomic_fetch_add(&bytes_moved, bytes, __ATOMIC_RELAXED);
}

UNWATCHED void __asan_storeN_noabort(void* address, long bytes) { __asan_loadN_noabort(address, bytes); }
UNWATCHED void __asan_handle_no_return() {}

#define COUNT(bytes)                                                                                      \
  UNWATCHED void __asan_load##bytes##_noabort(void* address) { __asan_loadN_noabort(address, bytes); } \
  UNWATCHED void __asan_store##bytes##_noabort(void* address) { __asan_loadN_noabort(address, bytes); }
COUNT(1) COUNT(2) COUNT(4) COUNT(8) COUNT(16)

int main(int, char** arguments) {
  const auto number = [&](int at) { return int64_t{std::atoll(arguments[at])}; };
  const Case c{number(1), number(2), number(3), number(4), number(5), true, true, false, false, true};
  Arrays inputs, outputs;
  HpfProblem problem = build(c, inputs, outputs);
  if (!number(6)) problem.times = {};
  const int64_t cells = c.series * c.steps * c.channels;
  std::vector<double> workspace(hpf_cuda_workspace_bytes(&problem) / sizeof(double));
  watch(workspace);
  for (const Arrays* arrays : {&inputs, &outputs})
    for (const auto& array : arrays->doubles) watch(array);
  if (hpf_run_cuda(&problem, workspace.data(), nullptr, 0, nullptr)) return 1;
  std::printf("%.3f doubles moved and %.3f of workspace for each cell\n", bytes_moved / 8.0 / cells,
              static_cast<double>(workspace.size()) / cells);
}
