// The coupled smoother for one instruction set. One thread solves a series, a vector of columns at a time.
#include "kernels.h"
#include "pack.h"

#include "../core/coupled.h"

namespace {

struct VectorTeam {
  using Value = Vector;
  static constexpr int kWidth = sizeof(Vector) / sizeof(double);

  static constexpr int rank() { return 0; }
  static constexpr int size() { return 1; }
  static HPF_INLINE void sync() {}
  static HPF_INLINE Vector load(const double* from) { return load_vector(from); }
  static HPF_INLINE Vector load(const float* from) { return load_vector(from); }
  static HPF_INLINE void store(double* to, Vector value) { store_vector(to, value); }

  static HPF_INLINE void prefetch(const double* from, int64_t count) {
    for (int64_t at = 0; at < count; at += kGroup) __builtin_prefetch(from + at);
  }

  static HPF_INLINE Vector leading(Vector value, int64_t count) {
    static constexpr double kLanes[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load_vector(kLanes) < static_cast<double>(count) ? value : Vector{};
  }

  static HPF_INLINE double total(Vector value) {
    if constexpr (kWidth > 4) value += swapped<4>(value);
    if constexpr (kWidth > 2) value += swapped<2>(value);
    return value[0] + value[1];
  }

 private:
  // Lane i + S in the place of lane i, for each i < S.
  template <int S>
  static HPF_INLINE Vector swapped(Vector value) {
    Vector other = value;
    swap_blocks<S>(value, other);
    return other;
  }
};

}  // namespace

#if defined(HPF_AVX512)
#define HPF_COUPLED hpf_coupled_avx512
#elif defined(HPF_AVX2)
#define HPF_COUPLED hpf_coupled_avx2
#else
#define HPF_COUPLED hpf_coupled_portable
#endif

int HPF_COUPLED(const HpfCoupled& problem, int64_t series, void* workspace) {
  return run_coupled<VectorTeam>(problem, plan_coupled(problem), series, static_cast<double*>(workspace));
}
