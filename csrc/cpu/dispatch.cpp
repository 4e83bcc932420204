// Picks the vector path, and shares the tiles among threads.
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "../core/layout.h"
#include "kernels.h"
#include "memory.h"

namespace {

const VectorPath& choose_path() {
#ifdef HPF_X86_PATHS
  const char* asked = getenv("HPFILTER_VECTOR_PATH");
  const std::string limit = asked ? asked : "";
  if (limit != "portable" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    return wide && limit != "avx2" ? hpf_avx512 : hpf_avx2;
  }
#endif
  return hpf_portable;
}

const VectorPath& vector_path() {
  static const VectorPath& path = choose_path();
  return path;
}

// A solution decays through a long run of zeros into subnormal numbers, which are very slow on x86.
struct FlushSubnormals {
#ifdef __x86_64__
  const unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

template <class Work>
void in_parallel(int threads, const Work& work) {
  if (threads <= 1) return work();
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
  work();
#else
  std::vector<std::thread> others;
  for (int i = 1; i < threads; ++i) others.emplace_back(work);
  work();
  for (auto& thread : others) thread.join();
#endif
}

void advise_output(const HpfProblem& problem, const HpfArray& array) {
  if (array.data) advise_huge_pages(array.data, problem.series * array.series * (array.is_double ? 8 : 4));
}

}  // namespace

int hpf_abi() { return HPF_ABI; }

const char* hpf_vector_path() { return vector_path().name; }

int hpf_run_cpu(const HpfProblem* pointer, int threads) {
  const HpfProblem& problem = *pointer;
  const VectorPath& path = vector_path();
  const int64_t systems = count_systems(problem), size = plan_layout(problem).size;
  // Idle lanes cost memory, which a few very long series cannot spare.
  const bool narrow = systems <= 2 || (systems < path.lanes && size > (1 << 20));
  const int64_t lanes = narrow ? 1 : path.lanes, tiles = (systems + lanes - 1) / lanes;
  if (problem.series * problem.steps * problem.channels < 4096) threads = 1;
  threads = static_cast<int>(smaller(threads, tiles));
  advise_output(problem, problem.out);
  advise_output(problem, problem.extra);
  for (const HpfArray& rows : problem.rows) advise_output(problem, rows);

  // Threads take long runs of tiles, so that they seldom wait for the same page.
  const int64_t run = (tiles + 4 * threads - 1) / (4 * threads);
  std::atomic<int64_t> next{0};
  std::atomic<int> flags{0};
  in_parallel(threads, [&] {
    static thread_local Workspace workspace;
    [[maybe_unused]] const FlushSubnormals flush;
    void* memory = workspace.reserve(size * lanes * sizeof(double));
    int found = memory ? 0 : HPF_NO_MEMORY;
    for (int64_t start; memory && (start = next.fetch_add(run)) < tiles;)
      for (int64_t tile = start; tile < smaller(start + run, tiles); ++tile)
        found |= path.run(problem, memory, tile * lanes, narrow);
    flags |= found;
    workspace.trim();
  });
  return flags;
}
