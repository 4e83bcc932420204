// Picks the vector path, and shares the tiles among threads.
#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "../core/coupled_layout.h"
#include "../core/tasks.h"
#include "cuda_build.h"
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
  const int64_t cells = std::max(problem.series * array.series, problem.steps * array.step);
  if (array.data) advise_huge_pages(array.data, cells * (array.is_double ? 8 : 4));
}

// Calls work(workspace, index) for each index below `count`, and returns the flags that it gives.
template <class Work>
int share_out(int threads, int64_t count, size_t workspace_bytes, const Work& work) {
  threads = static_cast<int>(smaller(threads, count));
  // Threads take long runs, so that they seldom wait for the same page.
  const int64_t run = (count + 4 * threads - 1) / (4 * threads);
  std::atomic<int64_t> next{0};
  std::atomic<int> flags{0};
  in_parallel(threads, [&] {
    [[maybe_unused]] const FlushSubnormals flush;
    Workspace& workspace = Workspace::of_this_thread();
    void* memory = workspace.reserve(workspace_bytes);
    int found = memory ? 0 : HPF_NO_MEMORY;
    for (int64_t start; memory && (start = next.fetch_add(run)) < count;)
      for (int64_t index = start; index < smaller(start + run, count); ++index) found |= work(memory, index);
    flags |= found;
    workspace.trim();
  });
  return flags;
}

int64_t count_tiles(int64_t lanes, int64_t width) { return (lanes + width - 1) / width; }

int run_systems(const HpfProblem& problem, int threads) {
  const VectorPath& path = vector_path();
  const int64_t systems = count_systems(problem);
  int64_t size = plan_layout(problem).size;
  // Idle lanes cost memory, which a few very long series cannot spare.
  const bool narrow = systems <= 2 || (systems < path.lanes && size > (1 << 20));
  const bool streams = !narrow && (can_stream(problem) || can_stream_score(problem));
  if (streams) size = std::max(size, plan_stream(problem, problem.steps - problem.bandwidth).size);
  std::unique_ptr<double[]> rows;
  if (streams && shares_rows(problem)) {
    rows.reset(new (std::nothrow) double[problem.steps * (problem.bandwidth + 1)]);
    if (!rows) return HPF_NO_MEMORY;
    path.run(problem, {Sweep::kSharedRows, nullptr, 0, rows.get()});
  }
  const int64_t width = narrow ? 1 : path.lanes;
  const Sweep sweep = narrow ? Sweep::kNarrow : Sweep::kWide;
  const size_t bytes = size * width * sizeof(double);
  return share_out(threads, count_tiles(systems, width), bytes, [&](void* memory, int64_t tile) {
    return path.run(problem, {sweep, memory, tile, rows.get()});
  });
}

// Pieces take more than twice the arithmetic. That pays if lanes would idle, or if a workspace would outgrow any cache.
bool should_cut(const HpfProblem& problem) {
  constexpr int64_t kFewSystems = 4, kManySteps = 1 << 18;
  return can_cut(problem) && (count_systems(problem) <= kFewSystems || problem.steps >= kManySteps);
}

struct Joiner {
  template <int P>
  static int run(const HpfProblem& problem, const Cut* cut, int64_t system, bool finishes) {
    int flags = 0;
    if constexpr (P > 0) {
      const auto run_level = [&](const JoinLevel& level) {
        for (int64_t job = 0; job < level.jobs; ++job) flags |= run_join<P>(problem, *cut, level, system, job);
      };
      if (finishes) for_each_finishing_level(problem, *cut, run_level);
      else for_each_join_level(problem, *cut, run_level);
    }
    return flags;
  }
};

int run_pieces(const HpfProblem& problem, int threads) {
  const VectorPath& path = vector_path();
  Cut cut = plan_cpu_cut(problem, path.lanes);
  Workspace shared;
  cut.memory = static_cast<double*>(shared.reserve(cut.memory_size(problem) * sizeof(double)));
  if (!cut.memory) return HPF_NO_MEMORY;
  const int64_t longest = std::max(cut.even.rows, cut.last.rows);
  const int64_t size = std::max<int64_t>(plan_stream(problem, longest).size, cut.layout.size);
  const size_t bytes = size * path.lanes * sizeof(double);
  const auto sweep_all = [&](Sweep sweep) {
    return share_out(threads, cut.tiles, bytes, [&](void* memory, int64_t tile) {
      return path.run(problem, {sweep, memory, tile, cut.memory});
    });
  };
  const auto join_all = [&](bool finishes) {
    return share_out(threads, count_systems(problem), bytes, [&](void*, int64_t system) {
      return for_bandwidth<Joiner>(problem, &cut, system, finishes);
    });
  };

  int flags = sweep_all(Sweep::kSummarize);
  if (!(flags & HPF_NO_MEMORY)) flags |= join_all(false);
  if (problem.task == HPF_SCORE || flags & HPF_NO_MEMORY) return flags;
  flags |= sweep_all(Sweep::kSolvePieces);
  return flags & HPF_NO_MEMORY ? flags : flags | join_all(true);
}

}  // namespace

int hpf_abi() { return HPF_ABI; }

int hpf_revision() { return HPF_REVISION; }

const char* hpf_vector_path() { return vector_path().name; }

const char* hpf_cuda_build() { return kCudaBuild; }

int hpf_run_cpu(const HpfProblem* pointer, int threads) {
  constexpr int64_t kFewestCellsToShare = 4096;
  const HpfProblem& problem = *pointer;
  if (problem.series * problem.steps * problem.channels < kFewestCellsToShare) threads = 1;
  advise_output(problem, problem.out);
  advise_output(problem, problem.extra);
  for (const HpfArray& rows : problem.rows) advise_output(problem, rows);
  return should_cut(problem) ? run_pieces(problem, threads) : run_systems(problem, threads);
}

int hpf_coupled_cpu(const HpfCoupled* pointer, int threads) {
  constexpr int64_t kFewestEntriesToShare = 16384;
  const HpfCoupled& problem = *pointer;
  const CoupledLayout layout = plan_coupled(problem);
  const int64_t entries = problem.series * layout.kept;
  if (problem.kept && problem.task == HPF_COUPLED_SOLVE) advise_huge_pages(problem.kept, entries * sizeof(double));
  return share_out(entries < kFewestEntriesToShare ? 1 : threads, problem.series, layout.size * sizeof(double),
                   [&](void* memory, int64_t series) { return vector_path().run_coupled(problem, series, memory); });
}
