import gc
import os

import pytest

# Set before anything imports wandb, and inherited by subprocesses: tests never reach the network.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
if "PYTEST_XDIST_WORKER" in os.environ:
    # Idle OpenMP threads would otherwise spin on the cores that the other worker needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# The garbage collector would walk the objects of torch and Lightning again and again.
gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def station_run(tmp_path_factory):
    """A run of `experiment=sensors` on station.csv, which lies beside it, with `sun` as a covariate."""
    from tests.helpers import station, train

    folder = tmp_path_factory.mktemp("station")
    station(1500).to_csv(folder / "station.csv", index=False)
    data = ["experiment=sensors", f"data.path={folder / 'station.csv'}", "data.covariates=sun"]
    assert train(folder / "run", *data, "data.steps_per_epoch=40", "data.batch_size=8", "encoder.width=16") == 0
    return folder / "run"


@pytest.fixture
def without_plots(monkeypatch):
    """The plots at the end of a run take longer than a tiny run."""
    monkeypatch.setattr("hpfilter_train.training.report.plot_tests", lambda *_: [])


def pytest_collection_modifyitems(items):
    # The tests that compile go first, or one of them would run alone at the end.
    items.sort(key=lambda item: not any(name in item.nodeid for name in ("without_a_gpu", "cpp_example", "a_wheel")))


def pytest_collection_finish():
    gc.freeze()
