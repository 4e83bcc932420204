// Fills one series: `fill model.pt2 < gappy.txt`.
// Each line holds a time, then the channels and any covariates, separated by spaces, with nan for a gap.
#include <ATen/ops/tensor.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

#include <iomanip>
#include <iostream>
#include <sstream>

using torch::inductor::AOTIModelPackageLoader;

// A package is machine code for one LibTorch. Under another it may crash, or worse, run.
static void require_same_torch(const std::string& exported) {
  const uint64_t abi = aoti_torch_abi_version();
  const auto part = [&](int shift) { return std::to_string(abi >> shift & 0xff); };
  const std::string running = part(56) + "." + part(48) + "." + part(40);
  if (exported.substr(0, exported.find_first_not_of("0123456789.")) != running)
    throw std::runtime_error("The model was compiled with torch " + exported + ", but this is LibTorch " + running +
                             ". Export it again with that version.");
}

static at::Tensor read_rows(int64_t width) {
  std::vector<double> cells;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    int64_t count = 0;
    for (std::string word; words >> word; ++count) cells.push_back(std::stod(word));
    if (count && count != width)
      throw std::runtime_error("'" + line + "' does not hold the model's " + std::to_string(width) + " columns.");
  }
  const at::Tensor rows = at::tensor(cells, at::kDouble).view({1, -1, width});
  if (rows.size(1) < 4 || !rows.select(2, 0).diff().gt(0).all().item<bool>())
    throw std::runtime_error("The model needs at least 4 lines, with increasing times.");
  return rows;
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("Usage: fill MODEL.pt2 < SERIES.txt");
  auto about = AOTIModelPackageLoader::load_metadata_from_package(argv[1], "model");
  require_same_torch(about["torch"]);
  const auto dtype = about["dtype"] == "float64" ? at::kDouble : at::kFloat;
  const int64_t channels = std::stol(about["channel_count"]), covariates = std::stol(about["covariate_count"]);

  const at::Tensor rows = read_rows(1 + channels + covariates);
  std::vector<at::Tensor> inputs{rows.narrow(2, 1, channels).to(dtype).contiguous(), rows.select(2, 0).contiguous()};
  if (covariates) inputs.push_back(rows.narrow(2, 1 + channels, covariates).to(dtype).contiguous());
  const at::Tensor filled = AOTIModelPackageLoader(argv[1]).run(inputs)[0][0].to(at::kDouble);

  const auto cells = filled.accessor<double, 2>();
  std::cout << std::setprecision(17);
  for (int64_t t = 0; t < cells.size(0); ++t)
    for (int64_t c = 0; c < channels; ++c) std::cout << cells[t][c] << (c + 1 < channels ? ' ' : '\n');
} catch (const std::exception& error) {
  std::cerr << "Error: " << error.what() << '\n';
  return 1;
}
