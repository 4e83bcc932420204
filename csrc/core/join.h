// Solves the summaries of core/pieces.h for the borders, by nested dissection.
//
// Neighbouring spans merge in pairs, which eliminates the border between them, until one span is left. That is solved,
// and the borders follow in the reverse order. The jobs of one level are independent, so a GPU runs them side by side.
#pragma once

#include "pieces.h"

namespace {

// The factor of N unknowns, with rows as in a Summary.
template <int N>
struct Joint {
  double rows[N][N + 2], pull[N];
  double objective = 0;

  HPF_INLINE Joint() {
    HPF_UNROLL
    for (int j = 0; j < N; ++j) {
      HPF_UNROLL
      for (int k = 0; k <= N; ++k) rows[j][k] = 0;
      rows[j][N + 1] = kGapWeight;
      pull[j] = 0;
    }
  }

  HPF_INLINE void absorb(double* row, double weight) {
    HPF_UNROLL
    for (int j = 0; j < N; ++j) {
      if (row[j] == 0) continue;
      Rotation<double> rotation;
      rotation.merge(rows[j][N + 1], weight, row[j]);
      HPF_UNROLL
      for (int k = j + 1; k <= N; ++k) rotation.apply(rows[j][k], row[k]);
    }
    objective += weight * row[N] * row[N];
  }

  // Takes the pull through the first `count` rows, whose pivots give way to the right-hand sides of the adjoint.
  // Returns the logarithm of the pivots' product, if it `scores`.
  HPF_INLINE double eliminate(int count, bool scores) {
    double logdet = 0;
    HPF_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j >= count) continue;
      HPF_UNROLL
      for (int k = j + 1; k < N; ++k) pull[k] -= rows[j][k] * pull[j];
      if (scores) logdet += log(rows[j][N + 1]);
      rows[j][N + 1] = pull[j] / rows[j][N + 1];
    }
    return logdet;
  }
};

// Solves the first kCount of N unknowns from eliminated rows, given the others.
template <int kCount, int N>
HPF_INLINE void solve_eliminated(const double (*rows)[N + 2], double* fit, double* adjoint) {
  HPF_UNROLL
  for (int j = kCount - 1; j >= 0; --j) {
    fit[j] = rows[j][N];
    adjoint[j] = rows[j][N + 1];
    HPF_UNROLL
    for (int k = N - 1; k > j; --k) {
      const double entry = rows[j][k];
      fit[j] -= entry * fit[k];
      adjoint[j] -= entry * adjoint[k];
    }
  }
}

enum class JoinStage { kMerge, kSolveEnds, kSplit, kAddAlphas, kFinish };

// One level of the join: each system has `jobs` jobs, which take spans of `span` pieces.
struct JoinLevel {
  JoinStage stage;
  int64_t span, jobs;
};

// Calls run(level) for each level of stage 2.
template <class Run>
void for_each_join_level(const HpfProblem& problem, const Cut& cut, Run run) {
  const auto pairs = [&](int64_t span) { return (cut.pieces + span - 1) / (2 * span); };
  int64_t span = 1;
  for (; span < cut.pieces; span *= 2) run(JoinLevel{JoinStage::kMerge, span, pairs(span)});
  run(JoinLevel{JoinStage::kSolveEnds, span, 1});
  if (problem.task == HPF_SCORE) return;
  while (span /= 2) run(JoinLevel{JoinStage::kSplit, span, pairs(span)});
}

// And of stage 4.
template <class Run>
void for_each_finishing_level(const HpfProblem& problem, const Cut& cut, Run run) {
  const int64_t span = static_cast<int64_t>(sqrt(static_cast<double>(cut.pieces)));
  if (problem.rows[0].data) run(JoinLevel{JoinStage::kAddAlphas, span, (cut.pieces + span - 1) / span});
  run(JoinLevel{JoinStage::kFinish, span, 1});
}

// The jobs on one system. Border b is the left one of piece b.
template <int P>
struct Join {
  const HpfProblem& problem;
  const Cut& cut;
  const Place place;
  Summary<P>* const summaries;

  HPF_INLINE bool scores() const { return problem.task == HPF_SCORE; }
  HPF_INLINE bool gradients() const { return problem.task == HPF_GRADIENTS; }
  HPF_INLINE int64_t step_of(int64_t border) const {
    return border < cut.pieces ? border * cut.even.spacing : problem.steps - P;
  }
  HPF_INLINE NewtonBasis<P> basis_of(int64_t border) const { return {problem, place, step_of(border)}; }

  // The span between two borders, whose unknowns start at kRight and kLeft in the joint.
  template <int kRight, int kLeft, int N>
  HPF_INLINE void absorb_span(int64_t left, int64_t right, Joint<N>& joint) const {
    const Summary<P>& summary = summaries[left];
    const bool is_piece = right - left == 1;
    const NewtonBasis<P> basis = basis_of(right);
    HPF_ROLLED
    for (int j = 0; j < 2 * P; ++j) {
      double row[N + 1] = {};
      HPF_UNROLL
      for (int k = 0; k < 2 * P; ++k) row[k < P ? kRight + k : kLeft + k - P] = k > j ? summary.rows[j][k] : k == j;
      if (is_piece) basis.convert(row + kRight);
      row[N] = summary.rows[j][2 * P];
      joint.absorb(row, summary.rows[j][2 * P + 1]);
    }
    if (!gradients()) return;
    double pull[2 * P];
    HPF_UNROLL
    for (int k = 0; k < 2 * P; ++k) pull[k] = summary.pull[k];
    if (is_piece) basis.convert(pull);
    HPF_UNROLL
    for (int k = 0; k < 2 * P; ++k) joint.pull[k < P ? kRight + k : kLeft + k - P] += pull[k];
  }

  // The unknowns are those of the middle, the right and the left border.
  HPF_STAGE void merge(int64_t left, int64_t middle, int64_t right) const {
    Summary<P>& first = summaries[left];
    Summary<P>& second = summaries[middle];
    Joint<3 * P> joint;
    absorb_span<0, 2 * P>(left, middle, joint);
    absorb_span<P, 0>(middle, right, joint);
    const double logdet = joint.eliminate(P, scores());
    HPF_UNROLL
    for (int j = 0; j < 3 * P; ++j) {
      HPF_UNROLL
      for (int k = j + 1; k < 3 * P + 2; ++k)
        (j < P ? second.eliminated[j][k] : first.rows[j - P][k - P]) = joint.rows[j][k];
      if (j >= P && gradients()) first.pull[j - P] = joint.pull[j];
    }
    first.observations += second.observations;
    first.least_step = fmin(first.least_step, second.least_step);
    first.most_step = fmax(first.most_step, second.most_step);
    if (!scores()) return;
    first.objective += second.objective + joint.objective;
    first.logdet += second.logdet + logdet - 2 * basis_of(middle).log_determinant();
  }

  // No piece holds the observations of the first border, so they go in here. Returns a sum of HpfFlag.
  HPF_STAGE int solve_ends() const {
    Summary<P>& whole = summaries[0];
    const NewtonBasis<P> basis = basis_of(0);
    Joint<2 * P> joint;
    absorb_span<0, P>(0, cut.pieces, joint);
    int flags = 0;
    HPF_ROLLED
    for (int j = 0; j < P; ++j) {
      const Observation first(problem, place, j);
      flags |= first.flags;
      double row[2 * P + 1] = {};
      HPF_UNROLL
      for (int k = 0; k < P; ++k) row[P + k] = k == j;
      basis.convert(row + P);
      HPF_UNROLL
      for (int k = P; k < 2 * P; ++k) joint.pull[k] += row[k] * first.grad;
      if (!(first.used > 0)) continue;
      row[2 * P] = first.value;
      joint.absorb(row, first.used);
      whole.observations += 1;
    }
    if (problem.check && problem.times.data)
      flags |= StepRange<double>{whole.least_step, whole.most_step}.flags(problem);
    const double logdet = joint.eliminate(2 * P, scores());
    if (scores()) {
      const double of_bases = basis.log_determinant() + basis_of(cut.pieces).log_determinant();
      write_score(problem, place, whole.observations, whole.objective + joint.objective,
                  whole.logdet + logdet - 2 * of_bases);
      return flags;
    }
    double fit[2 * P], adjoint[2 * P];
    solve_eliminated<2 * P, 2 * P>(joint.rows, fit, adjoint);
    set_border(cut.pieces, fit, adjoint);
    set_border(0, fit + P, adjoint + P);
    return flags;
  }

  HPF_INLINE void set_border(int64_t border, const double* fit, const double* adjoint) const {
    HPF_UNROLL
    for (int j = 0; j < P; ++j) summaries[border].left.fit[j] = fit[j], summaries[border].left.adjoint[j] = adjoint[j];
  }

  HPF_STAGE void split(int64_t left, int64_t middle, int64_t right) const {
    double fit[3 * P], adjoint[3 * P];
    HPF_UNROLL
    for (int k = P; k < 3 * P; ++k) {
      const Border<P, double>& outer = summaries[k < 2 * P ? right : left].left;
      fit[k] = outer.fit[k % P], adjoint[k] = outer.adjoint[k % P];
    }
    solve_eliminated<P, 3 * P>(summaries[middle].eliminated, fit, adjoint);
    set_border(middle, fit, adjoint);
  }

  HPF_INLINE double add_alphas(int64_t first, int64_t end, int64_t stride) const {
    double sum = 0;
    for (int64_t piece = first; piece < smaller(end, cut.pieces); piece += stride) sum += summaries[piece].dalpha;
    return sum;
  }

  // Either form of stage 3 leaves out one end of the system.
  HPF_STAGE void finish(int64_t span) const {
    HPF_ROLLED
    for (int64_t border = 0; border <= cut.pieces; border += cut.pieces) {
      const NewtonBasis<P> basis = basis_of(border);
      const Border<P, double> end = summaries[border].left;
      HPF_UNROLL
      for (int j = 0; j < P; ++j)
        write_step(problem, place, step_of(border) + j, basis.value(j, end.fit), basis.value(j, end.adjoint));
    }
    const double dalpha = problem.rows[0].data ? add_alphas(0, cut.pieces, span) : 0;
    finish_system(problem, place, summaries[0].observations, dalpha);
  }
};

// Returns a sum of HpfFlag.
template <int P>
HPF_STAGE int run_join(const HpfProblem& problem, const Cut& cut, const JoinLevel& level, int64_t system, int64_t job) {
  const Join<P> join{problem, cut, place_of_system(problem, system), cut.summaries<P>(system)};
  const int64_t span = level.span, first = job * span, left = 2 * first, right = smaller(left + 2 * span, cut.pieces);
  switch (level.stage) {
    case JoinStage::kMerge: join.merge(left, left + span, right); break;
    case JoinStage::kSolveEnds: return join.solve_ends();
    case JoinStage::kSplit: join.split(left, left + span, right); break;
    case JoinStage::kAddAlphas: join.summaries[first].dalpha = join.add_alphas(first, first + span, 1); break;
    case JoinStage::kFinish: join.finish(span); break;
  }
  return 0;
}

}  // namespace
