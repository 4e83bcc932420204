// Which part of the tensors a lane works on.
#pragma once

#include "scalar.h"

namespace {

// Systems are series if the problem is grouped, else their single channels.
HPF_INLINE int64_t count_systems(const HpfProblem& problem) {
  return problem.grouped ? problem.series : problem.series * problem.channels;
}

// A system, from `first_step` on.
struct Place {
  int64_t system, series, channel, piece, first_step;

  HPF_INLINE int64_t index(const HpfArray& array, int64_t step = 0, int64_t more_channels = 0) const {
    return series * array.series + (first_step + step) * array.step + (channel + more_channels) * array.channel;
  }
};

HPF_INLINE Place place_of_system(const HpfProblem& problem, int64_t system) {
  if (problem.grouped || problem.channels == 1) return {system, system, 0, 0, 0};
  return {system, system / problem.channels, system % problem.channels, 0, 0};
}

// The lanes of one launch: each takes one of `pieces` pieces of a system, which start `spacing` steps apart and hold
// `rows` penalty rows. By default a lane takes a whole system.
struct Lanes {
  int64_t first_piece = 0, pieces = 1, spacing = 0, rows = 0;
  // Whether neighbouring lanes take the same piece of neighbouring systems, or neighbouring pieces of one system.
  bool across_systems = false;

  HPF_INLINE bool are_pieces() const { return spacing > 0; }
  HPF_INLINE int64_t count(const HpfProblem& problem) const { return count_systems(problem) * pieces; }

  // Spare lanes repeat the last one.
  HPF_INLINE Place place(const HpfProblem& problem, int64_t at) const {
    at = smaller(at, count(problem) - 1);
    if (!are_pieces()) return place_of_system(problem, at);
    const int64_t systems = count_systems(problem);
    Place place = place_of_system(problem, across_systems ? at % systems : at / pieces);
    place.piece = first_piece + (across_systems ? at / systems : at % pieces);
    place.first_step = place.piece * spacing;
    return place;
  }
};

HPF_INLINE HpfArray shifted(HpfArray array, int64_t elements) {
  array.data = static_cast<char*>(array.data) + elements * (array.is_double ? 8 : 4);
  return array;
}

HPF_INLINE HpfArray from_step(const HpfArray& array, int64_t step) { return shifted(array, step * array.step); }

HPF_INLINE double time_at(const HpfProblem& problem, const Place& place, int64_t step) {
  return problem.times.data ? read(problem.times, place.index(problem.times, step)) : static_cast<double>(step);
}

// 0 in a gap.
HPF_INLINE double weight_at(const HpfProblem& problem, const Place& place, int64_t step) {
  const double weight = read(problem.weights, place.index(problem.weights, step));
  return if_number(read(problem.y, place.index(problem.y, step)), weight, 0);
}

// Stores the fit z of one step, or the gradients of its value and its weight, given u = A^-1 g.
HPF_INLINE void write_step(const HpfProblem& problem, const Place& place, int64_t step, double z, double u) {
  if (problem.task != HPF_GRADIENTS) return write(problem.out, place.index(problem.out, step), z);
  const double value = read(problem.y, place.index(problem.y, step));
  if (problem.out.data) write(problem.out, place.index(problem.out, step), weight_at(problem, place, step) * u);
  if (problem.extra.data) write(problem.extra, place.index(problem.extra, step), if_number(value, u * (value - z), 0));
}

}  // namespace
