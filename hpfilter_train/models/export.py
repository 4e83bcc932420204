"""A trained model as a self-contained torch.export program, checked before it is kept."""

import json
import os
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.fx import GraphModule

from hpfilter_train.atomic import atomic_write
from hpfilter_train.data.profile import Profile
from hpfilter_train.data.quantities import Kind
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.methods.kinds.estimates import days_per_step
from hpfilter_train.models.standalone import Standalone, example_inputs
from hpfilter_train.models.trained import TrainedModel
from hpfilter_train.version import installed_version

ABOUT = "hpfilter.json"
FEWEST_STEPS = 4
# Any sizes do for tracing, as long as they equal no other axis.
TRACED_SERIES, TRACED_STEPS = 3, 37
# The reloaded program is checked in this many calls, of up to these sizes.
CALLS, MOST_SERIES, MOST_STEPS = 20, 8, 399
# In training standard deviations.
TOLERANCES = {torch.float32: 1e-3, torch.float64: 1e-9}
# Rounding may tip a cell from one code to another, or from dry to wet. This share of such channels' cells may differ.
TIPPED_SHARE = 0.01

Program = Callable[..., Tensor]


@runtime_checkable
class _SaysIfExportable(Protocol):
    exportable: bool


def export_model(
    model: TrainedModel, path: Path, dtype: torch.dtype, *, smooth: bool = False, compiled: bool = False
) -> float:
    """Write the program, or an AOTInductor package. Returns its largest difference from the eager model."""
    _require_exportable(model)
    eager = Standalone(model, dtype, smooth).eval()
    save = _save_compiled if compiled else _save
    with atomic_write(path) as staged, torch.no_grad(), warnings.catch_warnings():
        # torch warns of its own deprecations here.
        warnings.simplefilter("ignore")
        try:
            reloaded = save(_trace(model, eager, dtype), staged, _about(model, dtype))
            worst = max(_difference(model, eager, reloaded, dtype, call) for call in range(CALLS))
        except OSError:
            raise
        except Exception as error:
            raise _not_exportable(error, compiled) from error
        if not worst <= TOLERANCES[dtype]:
            raise InputError(
                f"The exported model differs from the original by {worst:.3g} standard deviations (allowed: "
                f"{TOLERANCES[dtype]:g}), so it is not kept. Try {spelled('dtype', 'float64')}, and check a custom "
                "class for hidden state."
            )
    return worst


def _require_exportable(model: TrainedModel) -> None:
    for part in (model.network.encoder, model.network.head):
        if isinstance(part, _SaysIfExportable) and not part.exportable:
            raise InputError(
                f"A model with {type(part).__name__} cannot be exported: its steps depend on the data. Train with "
                "encoder=conv or transformer and a banded head, or use load_model from Python."
            )


def _not_exportable(error: Exception, compiled: bool) -> InputError:
    reason = (str(error).strip() or repr(error)).splitlines()[0]
    remedy = "Its encoder and head must not branch on values or sizes"
    if compiled:
        remedy += f", and {spelled('compile', True)} needs a C++ compiler"
    return InputError(f"This model cannot be exported: {reason} {remedy}.")


def _trace(model: TrainedModel, eager: Standalone, dtype: torch.dtype) -> ExportedProgram:
    example = example_inputs(model, TRACED_SERIES, TRACED_STEPS, dtype)
    free_axes = {0: Dim("series", min=1), 1: Dim("steps", min=FEWEST_STEPS)}
    program = torch.export.export(eager, example, dynamic_shapes=[free_axes] * len(example))
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, GraphModule) else ():
            # It names the files of the machine that exports.
            node.meta.pop("stack_trace", None)
    return program


def _about(model: TrainedModel, dtype: torch.dtype) -> dict[str, str]:
    """All as text, since a compiled package's metadata hold nothing else."""
    return {
        "format_version": "1",
        "torch": torch.__version__,
        "hpfilter_train": installed_version(),
        "dtype": str(dtype).removeprefix("torch."),
        "channels": json.dumps(model.channels),
        "channel_count": str(len(model.channels)),
        "kinds": json.dumps([quantity.kind.value for quantity in model.profile.quantities]),
        "covariate_count": str(len(model.covariates)),
        "covariates": json.dumps(model.covariates),
    }


def _save(program: ExportedProgram, path: Path, about: dict[str, str]) -> Program:
    """Returns the program as it loads from `path`."""
    torch.export.save(program, path, extra_files={ABOUT: json.dumps(about)})
    return torch.export.load(path).module()


def _save_compiled(program: ExportedProgram, path: Path, about: dict[str, str]) -> Program:
    settings = {"aot_inductor.metadata": about}
    torch._inductor.aoti_compile_and_package(program, package_path=str(path), inductor_configs=settings)
    _remove_own_folders(path)
    return torch._inductor.aoti_load_package(str(path))


def _remove_own_folders(package: Path) -> None:
    """A compiled package names this machine's folders in its compiler commands, and in its code's error messages."""
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    folders = [os.fsencode(folder) for folder in (Path(torch.__file__).parent, cache_dir())]
    with zipfile.ZipFile(package) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(package, "w") as archive:
        for name, content in files.items():
            kept = content.partition(b"// Compile cmd")[0] if name.endswith(".cpp") else content
            for folder in folders:
                # Of the same length, so that nothing in a library moves.
                kept = kept.replace(folder, b"_" * len(folder))
            archive.writestr(name, kept)


def _difference(model: TrainedModel, eager: Program, reloaded: Program, dtype: torch.dtype, call: int) -> float:
    """In one call. The first is the smallest that the program allows."""
    rng = np.random.default_rng(call)
    series = 1 if call == 0 else int(rng.integers(1, MOST_SERIES + 1))
    steps = FEWEST_STEPS if call == 0 else int(rng.integers(FEWEST_STEPS, MOST_STEPS + 1))
    inputs = example_inputs(model, series, steps, dtype, call)
    expected = eager(*inputs)
    found = reloaded(*inputs)

    # Rounding to the output's own precision is no difference.
    rounding = 2 * torch.finfo(dtype).eps * expected.abs()
    excess = ((found - expected).abs() - rounding).clamp_min(0)
    excess = excess.masked_fill(expected.isnan() & found.isnan(), 0).nan_to_num(torch.inf)
    return max(_worst(excess[..., index], model.profile, index) for index in range(len(model.channels)))


def _worst(excess: Tensor, profile: Profile, channel: int) -> float:
    """The difference that counts for one channel, in its own standard deviations or the like."""
    quantity = profile.quantities.each[channel]
    unit = float(profile.normalization.std[channel])
    if quantity.kind is Kind.PLAIN:
        return float(excess.max()) / unit
    if quantity.kind is Kind.ANGLE:
        unit = quantity.turn / 4
    elif quantity.kind is Kind.TOTAL:
        unit *= days_per_step(profile.step)
    return float(excess.double().quantile(1 - TIPPED_SHARE, interpolation="higher")) / unit
