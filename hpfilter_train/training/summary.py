"""What a run prints at its end."""

from collections.abc import Mapping

import numpy as np

from hpfilter_train.filling.evaluation import GAP_NAMES
from hpfilter_train.models.calibration import Calibration

# If plain smoothing has this share of the mixture, the summary says so.
MOSTLY = 0.5
# And if the data's longest gap is this many times the longest that was tested.
FAR_LONGER = 1.5


def summary(metrics: Mapping[str, float], calibration: Calibration) -> str:
    lines = _overall(metrics)
    if calibration.correction:
        lines += _by_gap_length(metrics)
    lines.append(f"Errors are in training standard deviations. The 95% band covers {metrics['test/coverage']:.1%}.")
    if calibration.correction:
        lines += _on_the_correction(np.array(calibration.correction)) + _on_long_gaps(metrics)
    elif "linear" in calibration.shares:
        lines += _on_the_mixture(calibration.shares)
    return "\n".join(lines)


def _overall(metrics: Mapping[str, float]) -> list[str]:
    rows = {
        "model": "test",
        "fill without training": "baseline/blend",
        f"Whittaker, alpha {metrics['baseline/whittaker/alpha']:.3g}": "baseline/whittaker",
        "linear": "baseline/linear",
    }
    linear = metrics["baseline/linear/mae"]
    lines = [f"{'On the hidden test cells':<28}{'MAE':>8}{'RMSE':>8}{'MAE ÷ linear':>14}"]
    for label, key in rows.items():
        if (mae := metrics.get(f"{key}/mae")) is not None:
            ratio = mae / linear if linear else np.nan
            lines.append(f"{label:<28}{mae:8.4f}{metrics[f'{key}/rmse']:8.4f}{ratio:14.3f}")
    return lines


def _by_gap_length(metrics: Mapping[str, float]) -> list[str]:
    lines = ["", f"{'MAE by gap, in steps':<28}{'model':>8}{'without training':>18}{'linear':>8}{'cells':>9}"]
    for gap in GAP_NAMES:
        if (cells := metrics.get(f"test/gap/{gap}/cells")) is not None:
            keys = ("test", "baseline/blend", "baseline/linear")
            own, blend, linear = (metrics[f"{key}/gap/{gap}/mae"] for key in keys)
            lines.append(f"{gap:<28}{own:8.4f}{blend:18.4f}{linear:8.4f}{cells:9,.0f}")
    return lines


def _on_the_correction(shares: np.ndarray) -> list[str]:
    if not shares.any():
        return ["Validation shows no sure gain from the network, so the model gives the fill without training."]
    beside_others, alone = shares.mean(axis=1)
    return [
        f"Validation keeps {beside_others:.0%} of the network's correction where something else is observed at the "
        f"same time, and {alone:.0%} where nothing is."
    ]


def _on_long_gaps(metrics: Mapping[str, float]) -> list[str]:
    own, tested = metrics["data/longest_gap"], metrics["test/longest_gap"]
    if own <= FAR_LONGER * tested:
        return []
    return [f"The data have gaps of up to {own:,.0f} steps, and these figures hold only for up to {tested:,.0f}."]


def _on_the_mixture(shares: Mapping[str, float]) -> list[str]:
    mixture = ", ".join(f"{share:.0%} {name}" for name, share in shares.items())
    lines = [f"Validation chose this mixture: {mixture}."]
    if shares["whittaker"] + shares["linear"] >= MOSTLY:
        lines.append("The data do not support the network, so the model falls back mostly on plain smoothing.")
    return lines
