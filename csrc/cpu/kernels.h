// What kernels.cpp offers, once for each instruction set that it is compiled for.
#pragma once

#include "../api.h"

struct VectorPath {
  const char* name;
  int lanes;
  // Runs the tile that starts at system `first`, and returns its flags. A narrow tile has one lane.
  int (*run)(const HpfProblem& problem, void* workspace, int64_t first, bool narrow);
};

extern const VectorPath hpf_portable, hpf_avx2, hpf_avx512;
