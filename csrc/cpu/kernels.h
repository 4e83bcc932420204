// What kernels.cpp offers, once for each instruction set that it is compiled for.
#pragma once

#include "../api.h"

// A narrow tile has one lane. kSharedRows is no tile, but comes before those that stream. The last two are the stages
// of core/pieces.h.
enum class Sweep { kSharedRows, kWide, kNarrow, kSummarize, kSolvePieces };

struct TileJob {
  Sweep sweep;
  void* workspace;
  int64_t tile;
  double* shared;  // by all tiles: the memory of a Cut, or the rows of D
};

struct VectorPath {
  const char* name;
  int lanes;
  int (*run)(const HpfProblem& problem, const TileJob& job);  // returns a sum of HpfFlag
  int (*run_coupled)(const HpfCoupled& problem, int64_t series, void* workspace);
};

// From coupled.cpp.
int hpf_coupled_portable(const HpfCoupled& problem, int64_t series, void* workspace);
int hpf_coupled_avx2(const HpfCoupled& problem, int64_t series, void* workspace);
int hpf_coupled_avx512(const HpfCoupled& problem, int64_t series, void* workspace);

extern const VectorPath hpf_portable, hpf_avx2, hpf_avx512;
