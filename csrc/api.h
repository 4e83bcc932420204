// The C interface of the native library. hpfilter_train/solver/native.py mirrors it, field for field.
#pragma once

#include <stdint.h>

// The ABI is the layout of HpfProblem. The revision counts the tasks and functions that were added to it.
enum { HPF_ABI = 1, HPF_REVISION = 2, HPF_MAX_ORDER = 6, HPF_MAX_PENALTIES = 6 };

// A = W + sum of D' diag(alpha) D, where W is zero wherever y is NaN.
enum HpfTask {
  HPF_SOLVE,      // out = A^-1 W y, or A^-1 rhs if there is one
  HPF_GRADIENTS,  // from the gradient of the fit in rhs: those of y (out), weights (extra) and alphas (rows)
  HPF_SCORE,      // out = the minimised objective and extra = log det A, one step long
  HPF_VARIANCE,   // out = diag(A^-1) and rows = diag(D A^-1 D'). Never grouped
  HPF_BANDED,     // out = M^-1 y, with the lower band of M in weights; extra = the first bad pivot, or -1
  // These two take one penalty, and are never grouped. They hold from the step with the order-th observation on.
  HPF_ONE_SIDED,            // out[t] = the last value of the fit to the steps up to t
  HPF_ONE_SIDED_GRADIENTS,  // as HPF_GRADIENTS
};

enum HpfFlag { HPF_BAD_VALUE = 1, HPF_UNEVEN = 2, HPF_BAD_PIVOT = 4, HPF_NO_MEMORY = 8 };

// A [series, step, channel] array of float or double. Strides count elements, and 0 shares an axis.
// A null output is not computed, and `rows` with a shared step axis are summed over it.
struct HpfArray {
  void* data;
  int64_t is_double, series, step, channel;
};

struct HpfProblem {
  int64_t task, series, steps, channels;
  // One lane takes all channels of a series, which share weights and alphas; `extra` and `rows` of
  // HPF_GRADIENTS are then summed over them. CPU only.
  int64_t grouped;
  int64_t check;       // whether to look for bad values
  int64_t step_ratio;  // flag times whose largest step exceeds the smallest this many times
  int64_t bandwidth, penalties, orders[HPF_MAX_PENALTIES];
  HpfArray y, rhs, weights, times, out, extra, alphas[HPF_MAX_PENALTIES], rows[HPF_MAX_PENALTIES];
};

// The coupled smoother: A = W + sum over steps of F' diag(alpha) F, where F filters all channels of lags + 1 steps.
enum HpfCoupledTask {
  // out = A^-1 W y, or A^-1 rhs if there is one; extra = a cell that A does not determine, or -1. Fills `kept`, if given.
  HPF_COUPLED_SOLVE,
  // From `kept` and the gradient of the fit in rhs: those of y (out), weights (extra), alphas and filters.
  HPF_COUPLED_GRADIENTS,
  // out = diag(A^-1). The `draws` series of white noise in rhs become, in extra, deviations of covariance A^-1.
  HPF_COUPLED_POSTERIOR,
};

enum { HPF_COUPLED_GROUP = 8 };

struct HpfCoupled {
  int64_t task, series, steps, channels, lags, draws;
  const int64_t* lengths;  // of each series before its padding, or null
  // The factor and the fit: for each series and step, C * up((lags + 1) C) + up(C) doubles, where up() rounds up to a
  // multiple of HPF_COUPLED_GROUP.
  double* kept;
  // The "steps" of the filters are lag * C + row, and those of the noise and the deviations are draw * steps + step.
  HpfArray y, rhs, weights, alphas, filters, out, extra, dalphas, dfilters;
};

#define HPF_API extern "C" __attribute__((visibility("default")))

HPF_API int hpf_abi();
HPF_API int hpf_revision();

// "avx512", "avx2" or "portable": the widest that the machine has and HPFILTER_VECTOR_PATH allows.
HPF_API const char* hpf_vector_path();

// Returns a sum of HpfFlag.
HPF_API int hpf_run_cpu(const HpfProblem* problem, int threads);
HPF_API int hpf_coupled_cpu(const HpfCoupled* problem, int threads);

// What the build made of CUDA: the toolkit and the kinds of code, or why there is none.
HPF_API const char* hpf_cuda_build();

// These exist only in a build with CUDA. hpf_run_cuda returns null, or the text of the launch's error.
HPF_API const char* hpf_cuda_architectures();
HPF_API const char* hpf_cuda_probe(int device);  // null if the kernels can run there, else the name of CUDA's error
HPF_API int64_t hpf_cuda_workspace_bytes(const HpfProblem* problem);
HPF_API const char* hpf_run_cuda(const HpfProblem* problem, void* workspace, int* flags, int device, void* stream);
HPF_API int64_t hpf_coupled_cuda_workspace_bytes(const HpfCoupled* problem);
HPF_API const char* hpf_coupled_cuda(const HpfCoupled* problem, void* workspace, int* flags, int device, void* stream);
