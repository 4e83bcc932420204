// Registers the ops that exported models call with LibTorch. It mirrors ops.py and coupled_ops.py in the solver.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <algorithm>

#include "api.h"

namespace {

void require_same_abi() {
  TORCH_CHECK(hpf_abi() == HPF_ABI, "The native library comes from another version of hpfilter-train. Rebuild both.");
}

HpfArray describe(const std::optional<at::Tensor>& given) {
  if (!given || !given->defined()) return {};
  const at::Tensor& tensor = *given;
  const bool is_double = tensor.scalar_type() == at::kDouble;
  TORCH_CHECK(tensor.is_cpu() && tensor.dim() == 3 && (is_double || tensor.scalar_type() == at::kFloat),
              "The ops of hpfilter take 3-D float32 or float64 tensors on the CPU.");
  const auto stride = [&](int axis) { return tensor.size(axis) > 1 ? tensor.stride(axis) : 0; };
  return {tensor.data_ptr(), is_double, stride(0), stride(1), stride(2)};
}

at::Tensor solve(const at::Tensor& y, const std::optional<at::Tensor>& rhs, const at::Tensor& weights,
                 const std::optional<at::Tensor>& times, at::TensorList alphas, at::IntArrayRef orders,
                 at::OptionalIntArrayRef check) {
  require_same_abi();
  TORCH_CHECK(!orders.empty() && orders.size() == alphas.size() && orders.size() <= HPF_MAX_PENALTIES,
              "hpfilter::solve takes one alpha for each of up to ", int{HPF_MAX_PENALTIES}, " orders.");
  TORCH_CHECK(!times || times->scalar_type() == at::kDouble, "hpfilter::solve takes times in float64.");
  at::Tensor out = rhs.value_or(y).new_empty(y.sizes());
  if (y.numel() == 0) return out;

  HpfProblem problem{};
  problem.task = HPF_SOLVE;
  problem.series = y.size(0), problem.steps = y.size(1), problem.channels = y.size(2);
  problem.check = check && !check->empty();
  problem.bandwidth = *std::max_element(orders.begin(), orders.end());
  problem.penalties = static_cast<int64_t>(orders.size());
  problem.y = describe(y), problem.rhs = describe(rhs), problem.weights = describe(weights);
  problem.times = describe(times), problem.out = describe(out);
  for (size_t k = 0; k < orders.size(); ++k) problem.orders[k] = orders[k], problem.alphas[k] = describe(alphas[k]);
  const int flags = hpf_run_cpu(&problem, at::get_num_threads());
  TORCH_CHECK(!(flags & HPF_NO_MEMORY), "No memory is left for the solver. Pass shorter series.");
  TORCH_CHECK(!(problem.check && flags & HPF_BAD_VALUE), "Values, weights and alpha must be finite, and times increase.");
  return out;
}

at::Tensor coupled_solve(const at::Tensor& y, const std::optional<at::Tensor>& rhs, const at::Tensor& weights,
                         const at::Tensor& alpha, const at::Tensor& filters, const std::optional<at::Tensor>& lengths,
                         at::OptionalIntArrayRef check) {
  require_same_abi();
  at::Tensor out = rhs.value_or(y).new_empty(y.sizes());
  if (y.numel() == 0) return out;

  HpfCoupled problem{};
  problem.task = HPF_COUPLED_SOLVE;
  problem.series = y.size(0), problem.steps = y.size(1), problem.channels = y.size(2);
  problem.lags = filters.size(1) / problem.channels - 1;
  problem.y = describe(y), problem.rhs = describe(rhs), problem.weights = describe(weights);
  problem.alphas = describe(alpha), problem.filters = describe(filters), problem.out = describe(out);
  at::Tensor ends;
  if (lengths && lengths->defined()) {
    ends = lengths->to(at::kLong).expand({problem.series, 1, 1}).contiguous();
    problem.lengths = ends.const_data_ptr<int64_t>();
  }
  const int flags = hpf_coupled_cpu(&problem, at::get_num_threads());
  TORCH_CHECK(!(flags & HPF_NO_MEMORY), "No memory is left for the solver. Pass shorter series.");
  if (check && !check->empty()) {
    TORCH_CHECK(!(flags & HPF_BAD_VALUE), "Values, weights, alpha and filters must be finite, and lengths at most T.");
    TORCH_CHECK(!(flags & HPF_BAD_PIVOT), "The observations and the filters do not determine a series. Observe more.");
  }
  return out;
}

}  // namespace

TORCH_LIBRARY(hpfilter, library) {
  library.def(
      "solve(Tensor y, Tensor? rhs, Tensor weights, Tensor? times, Tensor[] alphas, int[] orders, int[]? check)"
      " -> Tensor");
  library.impl("solve", c10::DispatchKey::CPU, TORCH_FN(solve));
  library.def(
      "coupled_solve(Tensor y, Tensor? rhs, Tensor weights, Tensor alpha, Tensor filters, Tensor? lengths, int[]? check)"
      " -> Tensor");
  library.impl("coupled_solve", c10::DispatchKey::CPU, TORCH_FN(coupled_solve));
}
