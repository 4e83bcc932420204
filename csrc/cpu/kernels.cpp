#include "kernels.h"

// First, so that the core sees the operations on Pack.
#include "tile.h"

#include "../core/tasks.h"

namespace {

template <class V>
struct Runner {
  template <int P>
  static int run(const HpfProblem& problem, void* workspace, int64_t first) {
    CpuTile<V> tile{problem, static_cast<V*>(workspace), first, 0};
    run_tile<P>(problem, plan_layout(problem), tile);
    return tile.flags;
  }
};

int run(const HpfProblem& problem, void* workspace, int64_t first, bool narrow) {
  return narrow ? for_bandwidth<Runner<double>>(problem, workspace, first)
                : for_bandwidth<Runner<Pack>>(problem, workspace, first);
}

}  // namespace

#if defined(HPF_AVX512)
const VectorPath hpf_avx512{"avx512", 2 * kWidth, run};
#elif defined(HPF_AVX2)
const VectorPath hpf_avx2{"avx2", 2 * kWidth, run};
#else
const VectorPath hpf_portable{"portable", 2 * kWidth, run};
#endif
