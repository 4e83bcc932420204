// What kernels.cpp offers, once for each instruction set that it is compiled for.
#pragma once

#include "../api.h"

// A narrow tile has one lane. kSharedRows is no tile, but comes before those that stream. The last two are the stages
// of core/pieces.h.
enum class Sweep { kSharedRows, kWide, kNarrow, kSummarize, kSolvePieces };

struct TileJob {
  Sweep sweep;
  void* workspace;
  int64_t first;      // lane
  bool last_pieces;   // whether the lanes take the last piece of each system, or the others
  double* shared;     // by all tiles: the summaries of the pieces, or the rows of D
};

struct VectorPath {
  const char* name;
  int lanes;
  int (*run)(const HpfProblem& problem, const TileJob& job);  // returns a sum of HpfFlag
};

extern const VectorPath hpf_portable, hpf_avx2, hpf_avx512;
