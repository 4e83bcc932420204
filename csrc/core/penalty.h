// The rows of the difference matrices D.
#pragma once

#include "layout.h"

namespace {

struct UnitTimes {
  HPF_INLINE double operator[](int64_t step) const { return static_cast<double>(step); }
};

struct SharedTimes {
  const double* data;
  int64_t stride;
  HPF_INLINE explicit SharedTimes(const HpfArray& times)
      : data(static_cast<const double*>(times.data)), stride(times.step) {}
  HPF_INLINE double operator[](int64_t step) const { return data[step * stride]; }
};

// Row `at` of D for order K is K! times the divided difference over times[at .. at + K].
template <int K, class Number, class V, class Times>
HPF_INLINE void divided_difference(const Times& times, int64_t at, V* row) {
  Number t[K + 1];
  HPF_UNROLL
  for (int j = 0; j <= K; ++j) t[j] = times[at + j];
  // The usual orders take one division. For higher ones the common denominator could overflow.
  if constexpr (K == 1) {
    const Number slope = Number(1.0) / (t[1] - t[0]);
    row[0] = V(Number(0.0) - slope);
    row[1] = V(slope);
  } else if constexpr (K == 2) {
    const Number first = t[1] - t[0], second = t[2] - t[1], back = t[0] - t[2];
    const Number scale = Number(-2.0) / (first * second * back);
    row[0] = V(second * scale);
    row[1] = V(back * scale);
    row[2] = V(first * scale);
  } else {
    double factorial = 1;
    HPF_UNROLL
    for (int j = 2; j <= K; ++j) factorial *= j;
    HPF_UNROLL
    for (int j = 0; j <= K; ++j) {
      Number product = 1.0;
      HPF_UNROLL
      for (int other = 0; other <= K; ++other)
        if (other != j) product = product * (t[j] - t[other]);
      row[j] = V(Number(factorial) / product);
    }
  }
}

// The times of a tile: a unit grid, one array for all lanes, or one for each.
template <class Tile>
struct Grid {
  using V = typename Tile::Value;
  SharedTimes shared;
  typename Tile::Buffer own;
  bool is_own;

  HPF_INLINE Grid(const HpfProblem& problem, typename Tile::Buffer times)
      : shared(problem.times), own(times), is_own(problem.times.data && problem.times.series) {}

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
