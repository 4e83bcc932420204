import ast
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from hpfilter_train.solver import native
from tests.helpers import ROOT, arguments, hpfilter

# What each folder may import.
LAYERS = {
    "solver": set(),
    "data": set(),
    "io": {"data"},
    "methods": {"solver", "data"},
    "models": {"solver", "data", "methods"},
    "filling": {"solver", "data", "io", "methods", "models"},
    "training": {"solver", "data", "io", "methods", "models", "filling"},
}


def python(script, **variables):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    modules = set()
    for path in (ROOT / "hpfilter_train" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules |= {f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names}
    ours = {name.split(".")[1] for name in modules if name.startswith("hpfilter_train.")}
    assert ours & {*LAYERS, "cli"} <= {layer, *LAYERS[layer]}
    assert layer == "training" or not {name.split(".")[0] for name in modules} & {"lightning", "wandb", "hydra"}


def test_the_product_imports_no_test_tools():
    sources = [path.read_text() for path in (ROOT / "hpfilter_train").rglob("*.py")]
    assert len(sources) > 100
    assert not [source[:80] for source in sources if re.search(r"(import|from) (unittest|mock|pytest)", source)]


def test_help_does_not_import_torch():
    script = (
        "import sys; from hpfilter_train.cli.main import main\n"
        "try: main(['fill', '--help'])\n"
        "except SystemExit: print('torch' in sys.modules)"
    )
    assert python(script).splitlines()[-1] == "False"


@pytest.mark.parametrize("modules", ["hpfilter_train, torch", "torch, hpfilter_train"])
def test_importing_the_package_registers_the_ops_that_an_export_needs(modules):
    assert python(f"import {modules}; print(torch.ops.hpfilter.solve)").strip() == "hpfilter.solve"


def test_the_solver_needs_only_torch_and_numpy():
    absent = [
        "lightning",
        "hydra",
        "omegaconf",
        "wandb",
        "pandas",
        "scipy",
        "yaml",
        "torchmetrics",
        "matplotlib",
        "tqdm",
    ]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import torch\n"
        "from hpfilter_train import whittaker_smooth\n"
        "print(whittaker_smooth(torch.tensor([1, torch.nan, 3]), 1.0).tolist())"
    )
    assert python(script).strip() == "[1.0, 2.0, 3.0]"


@pytest.mark.parametrize("path", ["avx2", "portable"])
def test_narrower_vector_paths_pass_the_solver_tests(path):
    if path == native.vector_path():
        pytest.skip("the solver tests take this path already")
    files = [f"tests/solver/test_{name}.py" for name in ("smooth", "banded", "posterior")]
    script = (
        "import pytest; from hpfilter_train.solver import native; print(native.vector_path())\n"
        f"raise SystemExit(pytest.main(['-q', *{files}]))"
    )
    assert python(script, HPFILTER_VECTOR_PATH=path).split()[0] in (path, "portable")


def test_info_names_the_vector_path_and_the_architectures(capsys):
    assert hpfilter("info") == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in (torch.__version__, native.vector_path(), *native.cuda_architectures()))


def test_a_wheel_trains_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "__pycache__"))
    variables = {key: value for key, value in os.environ.items() if key not in ("HPFILTER_LIBRARY", "PYTHONPATH")}
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site, source]
    # Unoptimised, since only the packaging is under test.
    subprocess.run([*pip, "-C", "cmake.build-type=None"], check=True, env=variables | {"HPFILTER_CUDA": "OFF"})
    shutil.rmtree(source)
    # Without the site module, an editable install of the checkout cannot stand in for the wheel.
    paths = os.pathsep.join([str(site), *(path for path in sys.path if "site-packages" in path)])
    command = [
        sys.executable,
        "-S",
        site / "bin" / "hpfilter-train",
        *arguments("data.max_series=8", "hydra.run.dir=run"),
    ]
    done = subprocess.run(command, cwd=tmp_path, env=variables | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert (tmp_path / "run" / "metrics.json").exists(), done.stderr
    assert "Copernicus" in (site / "hpfilter_train" / "data" / "bundled" / "NOTICE").read_text()


def test_a_thread_stays_limited_after_its_workers_have_left():
    script = (
        "import torch; from hpfilter_train.threads import one_thread, side_by_side\n"
        "with one_thread() as cores:\n"
        "    list(side_by_side(abs, [1, 2], cores)); print(cores, torch.get_num_threads())\n"
        "print(torch.get_num_threads())"
    )
    cores, inside, after = python(script, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2").split()
    assert (inside, after) == ("1", cores)
