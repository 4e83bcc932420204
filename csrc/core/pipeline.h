// The rotations of givens.h for one penalty, in the order that lets a processor overlap them.
//
// Each rotation of a penalty row waits for the division of the one before it. So a step here takes P + 1 penalty rows
// through one rotation each, all against the same row of the factor. Their divisions are independent.
#pragma once

#include "givens.h"

namespace {

template <int P, class V>
struct Pipeline {
  // The penalty row that has been through j rotations: its weight, and its entries from the present step on.
  V weight[P + 2], row[P + 1][P + 1];
  // The last step's row of the factor, and the rotations that made it.
  V pivot, upper[P + 1];
  Rotation<V> rotation[P + 1];

  // Of the penalty row that left in the last step.
  HPF_INLINE const V& residual_weight() const { return weight[P + 1]; }

  HPF_INLINE void clear() {
    HPF_UNROLL
    for (int j = 1; j <= P; ++j) {
      weight[j] = 0.0;
      HPF_UNROLL
      for (int k = 0; k <= P - j; ++k) row[j][k] = 0.0;
    }
  }

  // Copies what passes from one step to the next.
  HPF_INLINE void carry_from(const Pipeline& other) {
    HPF_UNROLL
    for (int j = 1; j <= P; ++j) {
      weight[j] = other.weight[j];
      HPF_UNROLL
      for (int k = 0; k <= P - j; ++k) row[j][k] = other.row[j][k];
    }
  }

  // Makes the factor's row for a step of weight `used`. The penalty row that starts there is in weight[0] and row[0].
  HPF_INLINE void step(const V& used) {
    pivot = larger(used, kGapWeight);
    HPF_UNROLL
    for (int j = P; j >= 0; --j) {
      weight[j + 1] = weight[j];
      rotation[j].merge(pivot, weight[j + 1], row[j][0]);
      HPF_UNROLL
      for (int k = 1; k <= P - j; ++k) {
        V& entry = row[j + 1][k - 1];
        entry = row[j][k];
        // No older row reaches as far as the last entry, which therefore meets a zero.
        if (k == P - j) upper[k] = rotation[j].take * entry;
        else rotation[j].apply(upper[k], entry);
      }
    }
  }

  // Takes the last step's value through its rotations, and returns the residual of the penalty row that left.
  // `sides` holds the right-hand sides of the P rows that stay, the newest first.
  template <class Sides>
  HPF_INLINE V rotate(V& value, Sides sides) const {
    V rotated = value, residual = sides[P - 1];
    rotation[P].apply(rotated, residual);
    HPF_UNROLL
    for (int j = P - 1; j >= 1; --j) {
      V side = sides[j - 1];
      rotation[j].apply(rotated, side);
      sides[j] = side;
    }
    sides[0] = V(0.0) - rotation[0].lead * rotated;
    value = rotation[0].keep * rotated;
    return residual;
  }
};

}  // namespace
