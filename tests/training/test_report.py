import numpy as np
import pytest

from tests.helpers import read_json, station, train

pytestmark = pytest.mark.usefixtures("without_plots")


def test_a_held_out_sole_observation_leaves_the_metrics_finite(tmp_path):
    frame = station(1200)
    frame["patient"] = np.arange(1200) // 30
    frame.loc[np.arange(1200) % 30 > 0, "sun"] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False)
    data = [f"data.path={tmp_path / 'in.csv'}", "data.id=patient", "data.split.max_length=4", "data.split.rate=0.2"]
    assert train(tmp_path / "run", "experiment=sensors", *data) == 0
    metrics = read_json(tmp_path / "run" / "metrics.json")
    assert "val/mae/sun" in metrics
    assert [name for name, value in metrics.items() if not np.isfinite(value)] == []
