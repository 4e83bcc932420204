#include "kernels.h"

// First, so that the core sees the operations on Pack.
#include "tile.h"

#include "../core/tasks.h"

namespace {

template <int P>
int run_pieces(const HpfProblem& problem, const TileJob& job) {
  Cut cut = plan_cpu_cut(problem, CpuTile<Pack>::kLanes);
  cut.memory = job.shared;
  CpuTile<Pack> tile(problem, cut.lanes(job.tile), job.workspace, cut.first_lane(job.tile));
  Pack* const saved = reinterpret_cast<Pack*>(cut.checkpoints(job.tile));
  if (job.sweep == Sweep::kSummarize) summarize_pieces<P>(problem, cut, tile, saved);
  else if (cut.saved) sweep_pieces_back<P>(problem, cut, tile, saved);
  else solve_pieces<P>(problem, plan_stream(problem, tile.lanes.rows), cut, tile);
  return tile.flags;
}

template <int P, class V>
int run_systems(const HpfProblem& problem, const TileJob& job) {
  CpuTile<V> tile(problem, Lanes{}, job.workspace, job.tile * CpuTile<V>::kLanes);
  if constexpr (P > 0 && CpuTile<V>::kLanes > 1) {
    const StreamLayout layout = plan_stream(problem, problem.steps - P);
    if (can_stream(problem) && solve_stream<P>(problem, layout, job.shared, tile)) return tile.flags;
    if (can_stream_score(problem)) {
      score_stream<P>(problem, layout, job.shared, tile);
      return tile.flags;
    }
  }
  run_tile<P>(problem, plan_layout(problem), tile);
  return tile.flags;
}

struct Runner {
  template <int P>
  static int run(const HpfProblem& problem, const TileJob& job) {
    if constexpr (P > 0) {
      if (job.sweep == Sweep::kSharedRows) {
        form_rows<P, double, double>(SharedTimes(problem.times), 0, problem.steps - P, job.shared);
        return 0;
      }
      if (job.sweep == Sweep::kSummarize || job.sweep == Sweep::kSolvePieces) return run_pieces<P>(problem, job);
    }
    return job.sweep == Sweep::kNarrow ? run_systems<P, double>(problem, job) : run_systems<P, Pack>(problem, job);
  }
};

int run(const HpfProblem& problem, const TileJob& job) { return for_bandwidth<Runner>(problem, job); }

}  // namespace

#if defined(HPF_AVX512)
const VectorPath hpf_avx512{"avx512", 2 * kWidth, run, hpf_coupled_avx512};
#elif defined(HPF_AVX2)
const VectorPath hpf_avx2{"avx2", 2 * kWidth, run, hpf_coupled_avx2};
#else
const VectorPath hpf_portable{"portable", 2 * kWidth, run, hpf_coupled_portable};
#endif
