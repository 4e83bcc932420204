import ast
import os
import re
import shutil
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest
import torch

from hpfilter_train.solver import native
from tests.helpers import ROOT, arguments, hpfilter

# The folders that each may import.
LAYERS = {
    "solver": set(),
    "data": set(),
    "io": {"data"},
    "methods": {"solver", "data"},
    "models": {"solver", "data", "methods"},
    "stored": {"solver", "data", "methods", "models"},
    "filling": {"solver", "data", "methods", "models", "stored", "io"},
    "training": {"solver", "data", "methods", "models", "stored", "io", "filling"},
    "cli": {"solver", "data", "methods", "models", "stored", "io", "filling", "training"},
}
# Where the libraries of training may be imported.
USERS = {
    "lightning": {"training", "cli"},
    "wandb": {"training", "cli"},
    "hydra": {"building", "models", "stored", "training", "cli"},
}


def imports_of(package):
    """The modules that each module imports anywhere: also in a function, or only for its types."""
    paths = {path.relative_to(package.parent).with_suffix(""): path for path in package.rglob("*.py")}
    modules = {".".join(name.parts).removesuffix(".__init__"): name for name in paths}
    imports = {module: set() for module in modules}
    for module, name in modules.items():
        for node in ast.walk(ast.parse(paths[name].read_text())):
            if isinstance(node, ast.Import):
                imports[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), ".".join(name.parent.parts))
                members = (f"{source}.{alias.name}" for alias in node.names)
                imports[module] |= {member if member in modules else source for member in members}
    return imports


def ring_in(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def layer_of(module):
    """The folder, or the file at the top of the package."""
    return module.partition(".")[2].partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    return imports_of(ROOT / "hpfilter_train")


def python(script, **variables):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_no_files_import_each_other(imports):
    assert ring_in(imports) == []


def test_a_ring_is_found_through_types_functions_and_relative_imports(tmp_path):
    sources = {"a": "if TYPE_CHECKING: from p.b import B", "b": "def f(): import p.c", "c": "from . import a"}
    (tmp_path / "p").mkdir()
    for name, source in sources.items():
        (tmp_path / "p" / f"{name}.py").write_text(source)
    assert set(ring_in(imports_of(tmp_path / "p"))) == {"p.a", "p.b", "p.c"}


def test_imports_run_one_way(imports):
    assert {layer_of(module) for module in imports if module.count(".") > 1} <= LAYERS.keys()
    upward = []
    for module, names in imports.items():
        if (layer := layer_of(module)) in LAYERS:
            forbidden = LAYERS.keys() - {layer, *LAYERS[layer]}
            upward += [(module, name) for name in names & imports.keys() if layer_of(name) in forbidden]
    assert upward == []


@pytest.mark.parametrize("library", USERS)
def test_filling_needs_no_library_of_training(imports, library):
    users = [module for module, names in imports.items() if library in {name.split(".")[0] for name in names}]
    assert users
    assert [module for module in users if layer_of(module) not in USERS[library]] == []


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


@pytest.mark.parametrize("modules", ["hpfilter_train.solver, torch", "torch, hpfilter_train"])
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
