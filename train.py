"""Train a model: `python train.py experiment=NAME`. It is the same as the installed `hpfilter-train`."""

from hpfilter_train.cli.train import main

if __name__ == "__main__":
    raise SystemExit(main())
