// The rows of the difference matrices D.
#pragma once

#include "layout.h"

namespace {

struct UnitTimes {
  HPF_INLINE double operator[](int64_t step) const { return static_cast<double>(step); }
};

// Row `at` of D for order K is K! times the divided difference over times[at .. at + K].
template <int K, class Number, class V, class Times>
HPF_INLINE void divided_difference(const Times& times, int64_t at, V* row) {
  Number t[K + 1];
  double factorial = 1;
  HPF_UNROLL
  for (int j = 0; j <= K; ++j) {
    t[j] = times[at + j];
    factorial *= j ? j : 1;
  }
  HPF_UNROLL
  for (int j = 0; j <= K; ++j) {
    Number product = 1.0;
    HPF_UNROLL
    for (int other = 0; other <= K; ++other)
      if (other != j) product = product * (t[j] - t[other]);
    row[j] = V(Number(factorial) / product);
  }
}

// The times of a tile: a unit grid, one array for all lanes, or one for each.
template <class Tile>
struct Grid {
  using V = typename Tile::Value;
  struct Shared {
    const double* data;
    int64_t stride;
    HPF_INLINE double operator[](int64_t step) const { return data[step * stride]; }
  } shared;
  typename Tile::Buffer own;
  bool is_own;

  HPF_INLINE Grid(const HpfProblem& problem, typename Tile::Buffer times)
      : shared{static_cast<const double*>(problem.times.data), problem.times.step},
        own(times),
        is_own(problem.times.data && problem.times.series) {}

  HPF_INLINE double time(int64_t step, int at_lane) const {
    return is_own ? lane(own[step], at_lane) : shared.data ? shared[step] : static_cast<double>(step);
  }

  // Fills row[0 .. P], with zeros beyond the order.
  template <int P, int K = P>
  HPF_INLINE void penalty_row(int64_t order, int64_t at, V* row) const {
    if constexpr (K > 1) {
      if (order < K) {
        row[K] = 0.0;
        return penalty_row<P, K - 1>(order, at, row);
      }
    }
    if (!shared.data) divided_difference<K, double>(UnitTimes{}, 0, row);
    else if (is_own) divided_difference<K, V>(own, at, row);
    else divided_difference<K, double>(shared, at, row);
  }
};

}  // namespace
