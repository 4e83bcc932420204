// What kernels.cpp offers, once for each instruction set that it is compiled for.
#pragma once

#include "../api.h"

// How a tile is solved. A narrow tile has one lane. The last two are the stages of core/pieces.h.
enum class Sweep { kWide, kNarrow, kSummarize, kSolvePieces };

struct TileJob {
  Sweep sweep;
  void* workspace;
  int64_t first;      // lane
  bool last_pieces;   // whether the lanes take the last piece of each system, or the others
  double* summaries;  // of all pieces
};

struct VectorPath {
  const char* name;
  int lanes;
  int (*run)(const HpfProblem& problem, const TileJob& job);  // returns a sum of HpfFlag
};

extern const VectorPath hpf_portable, hpf_avx2, hpf_avx512;
