"""Write a model, with its normalisation, as a torch.export program."""

import argparse
from pathlib import Path

from hpfilter_train.cli.arguments import add_model_flags, add_overwrite
from hpfilter_train.errors import InputError
from hpfilter_train.io.overwriting import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", help="a run folder or checkpoint")
    parser.add_argument("output", type=Path, help="a .pt2 file")
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32", help="of the values")
    parser.add_argument("--smooth", action="store_true", help="return the fit at the observed cells too")
    parser.add_argument(
        "--compile", action="store_true", help="compile ahead of time for this kind of CPU, for use from C++"
    )
    add_overwrite(parser)
    add_model_flags(parser, device=False)


def run(args: argparse.Namespace) -> None:
    import torch

    from hpfilter_train.filling.objects import load_model
    from hpfilter_train.models.export import CALLS, export_model

    if args.output.suffix != ".pt2":
        raise InputError(
            f"torch loads exported models only from .pt2 files. Name it {args.output.with_suffix('.pt2')}."
        )
    require_writable(args.output, [], args.overwrite)
    model = load_model(args.run, trust=args.trust)
    dtype = torch.float64 if args.dtype == "float64" else torch.float32
    print("Tracing the network. This can take a minute, and several with --compile.", flush=True)
    worst = export_model(model, args.output, dtype, smooth=args.smooth, compiled=args.compile)
    print(f"Wrote {args.output}. Reloaded, it matches the model over {CALLS} calls to {worst:.1e} standard deviations.")
    if model.combiner is not None:
        print("The export holds the network alone, as --network-only fills: it cannot hold the blend.")
    if errors := model.validation_errors:
        print(f"Its validation MAE is {errors['network']:.4g}, against {errors['stacked']:.4g} with the blend.")
