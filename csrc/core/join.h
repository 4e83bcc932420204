// The stages of core/pieces.h that take a whole system. They are a small share of the work, so the order is a variable.
#pragma once

#include "pieces.h"

namespace {

// The factor of the unknowns of two neighbouring borders. Rows are laid out as in a Summary, with the pivot for weight.
struct Joint {
  int order;
  double rows[2 * HPF_MAX_ORDER][2 * HPF_MAX_ORDER + 2];
  double objective;

  HPF_INLINE int width() const { return 2 * order; }

  HPF_INLINE void clear_row(int j) {
    for (int k = 0; k <= width(); ++k) rows[j][k] = 0;
    rows[j][width() + 1] = kGapWeight;
  }

  HPF_INLINE void absorb(double* row) {
    double weight = row[width() + 1];
    for (int j = 0; j < width(); ++j) {
      if (row[j] == 0) continue;
      Rotation<double> rotation;
      rotation.merge(rows[j][width() + 1], weight, row[j]);
      for (int k = j + 1; k <= width(); ++k) rotation.apply(rows[j][k], row[k]);
    }
    objective += weight * row[width()] * row[width()];
  }

  // The right border becomes the left one.
  HPF_INLINE void advance() {
    for (int j = 0; j < order; ++j) {
      const double* moved = rows[order + j];
      for (int k = 0; k < order; ++k) {
        rows[j][k] = moved[order + k];
        rows[j][order + k] = 0;
      }
      rows[j][width()] = moved[width()];
      rows[j][width() + 1] = moved[width() + 1];
      clear_row(order + j);
    }
  }
};

// Turns the entries of a row on the steps of a border into entries on its Newton coefficients.
HPF_INLINE void to_coefficients(const HpfProblem& problem, const Place& place, int64_t border, double* entries) {
  for (int j = 0; j < problem.bandwidth; ++j) {
    double sum = 0;
    for (int i = j; i < problem.bandwidth; ++i) sum += entries[i] * newton_basis(problem, place, border, i, j);
    entries[j] = sum;
  }
}

HPF_INLINE void to_values(const HpfProblem& problem, const Place& place, int64_t border, const double* coefficients,
                          double* values) {
  for (int i = 0; i < problem.bandwidth; ++i) {
    values[i] = 0;
    for (int j = i; j >= 0; --j) values[i] += coefficients[j] * newton_basis(problem, place, border, i, j);
  }
}

HPF_INLINE int64_t border_step(const HpfProblem& problem, const Cut& cut, int64_t border) {
  return border < cut.pieces ? border * cut.even.spacing : problem.steps - problem.bandwidth;
}

// The log determinant of the change from a border's values to its coefficients.
HPF_INLINE double log_basis(const HpfProblem& problem, const Place& place, int64_t border) {
  double sum = 0;
  for (int j = 1; j < problem.bandwidth; ++j) sum += log(newton_basis(problem, place, border, j, j));
  return sum;
}

// No piece holds the observations of the first border, so they go in here. Returns a sum of HpfFlag.
HPF_INLINE int start_joint(const HpfProblem& problem, const Place& place, const Summary& first, Joint& joint) {
  for (int j = 0; j < joint.width(); ++j) joint.clear_row(j);
  double bad = 0;
  for (int j = 0; j < joint.order; ++j) {
    const double value = read(problem.y, place.index(problem.y, j)), used = weight_at(problem, place, j);
    bad = find_bad(magnitude(value), read(problem.weights, place.index(problem.weights, j)), bad);
    if (!(used > 0)) continue;
    double row[2 * HPF_MAX_ORDER + 2] = {};
    row[j] = 1;
    to_coefficients(problem, place, 0, row);
    row[joint.width()] = value;
    row[joint.width() + 1] = used;
    joint.absorb(row);
    first.observations() += 1;
  }
  return bad ? HPF_BAD_VALUE : 0;
}

// Solves the rows that the join left in the summaries, from the last border back to the first.
HPF_INLINE void solve_borders(const HpfProblem& problem, const Cut& cut, const Place& place, const Joint& joint) {
  const int order = joint.order, width = joint.width();
  double unknowns[2 * HPF_MAX_ORDER] = {};
  for (int64_t border = cut.pieces; border >= 0; --border) {
    const bool is_last = border == cut.pieces;
    for (int j = order - 1; j >= 0; --j) {
      const double* row = is_last ? joint.rows[j] : cut.summary(order, place.system, border).row(j);
      unknowns[j] = row[width];
      for (int k = width - 1; k > j; --k) unknowns[j] -= row[k] * unknowns[k];
    }
    const int64_t step = border_step(problem, cut, border);
    double values[HPF_MAX_ORDER];
    to_values(problem, place, step, unknowns, values);
    for (int j = 0; j < order; ++j) {
      if (border > 0) cut.summary(order, place.system, border - 1).borders()[order + j] = values[j];
      if (is_last) write(problem.out, place.index(problem.out, step + j), values[j]);
      else cut.summary(order, place.system, border).borders()[j] = values[j];
      unknowns[order + j] = unknowns[j];
    }
  }
}

// Leaves the system's count of observations in its first summary, and returns a sum of HpfFlag.
HPF_STAGE int join_pieces(const HpfProblem& problem, const Cut& cut, int64_t system) {
  const int order = static_cast<int>(problem.bandwidth), width = 2 * order;
  const bool scores = problem.task == HPF_SCORE;
  const Place place = place_of_system(problem, system);
  const Summary first = cut.summary(order, system, 0);
  Joint joint{order, {}, 0};
  int flags = start_joint(problem, place, first, joint);
  double observations = 0, logdet = 0;
  StepRange<double> time_steps;
  for (int64_t piece = 0; piece < cut.pieces; ++piece) {
    const Summary summary = cut.summary(order, system, piece);
    for (int j = order; j < width; ++j)
      to_coefficients(problem, place, border_step(problem, cut, piece + 1), summary.row(j) + order);
    for (int j = 0; j < width; ++j) joint.absorb(summary.row(j));
    for (int j = 0; j < order; ++j) {
      for (int k = 0; k <= width; ++k) summary.row(j)[k] = joint.rows[j][k];
      if (scores) logdet += log(joint.rows[j][width + 1]);
    }
    if (scores) logdet += summary.logdet() - 2 * log_basis(problem, place, border_step(problem, cut, piece));
    joint.objective += summary.objective();
    observations += summary.observations();
    time_steps.least = fmin(time_steps.least, summary.least_step());
    time_steps.most = fmax(time_steps.most, summary.most_step());
    joint.advance();
  }
  first.observations() = observations;
  if (problem.check && problem.times.data) flags |= time_steps.flags(problem);

  if (scores) {
    for (int j = 0; j < order; ++j) logdet += log(joint.rows[j][width + 1]);
    logdet -= 2 * log_basis(problem, place, border_step(problem, cut, cut.pieces));
    write(problem.out, place.index(problem.out), observations < order ? 0 : joint.objective);
    write(problem.extra, place.index(problem.extra), observations < order ? -kInfinity : logdet);
  } else {
    solve_borders(problem, cut, place, joint);
  }
  return flags;
}

HPF_STAGE void finish_pieces(const HpfProblem& problem, const Cut& cut, int64_t system) {
  const int order = static_cast<int>(problem.bandwidth);
  const double observations = cut.summary(order, system, 0).observations();
  if (observations < order) mend_output(problem, place_of_system(problem, system), 1, static_cast<int>(observations));
}

}  // namespace
