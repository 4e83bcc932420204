"""What a run prints at its end."""

from collections.abc import Mapping, Sequence

import numpy as np

from hpfilter_train.methods.hidden_errors import GAP_NAMES

# If plain smoothing has this share of the automatic head's weight, the summary says so.
MOSTLY = 0.5
# And if the data's longest gap is this many times the longest that was tested.
FAR_LONGER = 1.5
# A validation error that ends this many times its lowest has risen.
RISEN = 1.02
_HEAD_WEIGHT = "model/head_weight/"


def summary(metrics: Mapping[str, float], curve: Sequence[float]) -> str:
    """`curve` is the network's validation MAE after each epoch."""
    fills = {"network": ("val", "test")}
    if "baseline/blend/mae" in metrics:
        fills = {
            "stacked": ("val", "test"),
            "network": ("val/network", "test/network"),
            "blend": ("val/blend", "baseline/blend"),
        }
    fills |= {"Whittaker": ("", "baseline/whittaker"), "linear": ("val/linear", "baseline/linear")}
    lines = [*_overall(metrics, fills), "", *_by_gap_length(metrics, fills), ""]
    lines.append(
        f"Errors are in training standard deviations. The 95% prediction interval covers "
        f"{metrics['test/coverage']:.1%} of the test cells."
    )
    if (weight := metrics.get("model/network_weight")) is not None:
        lines.append(f"In the stack the network has {weight:.0%} of the weight, and the blend the rest.")
    return "\n".join([*lines, *_on_the_automatic_head(metrics), *_on_long_gaps(metrics), *_on_losing(metrics, curve)])


def _overall(metrics: Mapping[str, float], fills: Mapping[str, tuple[str, str]]) -> list[str]:
    linear = metrics["baseline/linear/mae"] or np.nan
    lines = [f"{'On the hidden test cells':<26}{'MAE':>8}{'RMSE':>8}{'MAE ÷ linear':>14}{'validation MAE':>16}"]
    for label, (validation, test) in fills.items():
        mae = metrics[f"{test}/mae"]
        validated = f"{metrics[f'{validation}/mae']:16.4f}" if validation else ""
        lines.append(f"{label:<26}{mae:8.4f}{metrics[f'{test}/rmse']:8.4f}{mae / linear:14.3f}{validated}")
    return lines


def _by_gap_length(metrics: Mapping[str, float], fills: Mapping[str, tuple[str, str]]) -> list[str]:
    lines = [f"{'Test MAE by gap, in steps':<26}{''.join(f'{label:>10}' for label in fills)}{'cells':>10}"]
    for gap in GAP_NAMES:
        if (cells := metrics.get(f"test/gap/{gap}/cells")) is not None:
            errors = "".join(f"{metrics[f'{test}/gap/{gap}/mae']:10.4f}" for _, test in fills.values())
            lines.append(f"{gap:<26}{errors}{cells:10,.0f}")
    return lines


def _on_losing(metrics: Mapping[str, float], curve: Sequence[float]) -> list[str]:
    for subject, prefix in (("This run", ""), ("The network alone, which an export holds,", "/network")):
        if metrics[f"test{prefix}/mae"] > metrics["baseline/linear/mae"]:
            cause = _cause_of_losing(metrics[f"val{prefix}/mae"] < metrics["val/linear/mae"], curve)
            stacking = "" if "baseline/blend/mae" in metrics else " data.blend_rounds=2 stacks it with the blend."
            return [f"Warning: {subject} is worse than linear interpolation on the test cells. {cause}{stacking}"]
    return []


def _cause_of_losing(wins_validation: bool, curve: Sequence[float]) -> str:
    if wins_validation:
        return "It is better on validation, so the held-out cells may be too few or too unlike. Use more data."
    if curve and curve[-1] > RISEN * min(curve):
        return "Its validation error rose again, so it may overfit. Lower optimizer.lr, or raise encoder.dropout."
    if len(curve) < 2 or curve[-1] < min(curve[:-1]):
        return "Its last epoch was its best, so it may have trained too little. Raise trainer.max_epochs."
    return (
        "Its validation error has levelled off. The masking may be unlike the held-out gaps, or the series may be "
        "random walks, for which a straight line is the best fill."
    )


def _on_long_gaps(metrics: Mapping[str, float]) -> list[str]:
    own, tested = metrics["data/longest_gap"], metrics["test/longest_gap"]
    if own <= FAR_LONGER * tested:
        return []
    return [f"The data have gaps of up to {own:,.0f} steps, and these figures hold only for up to {tested:,.0f}."]


def _on_the_automatic_head(metrics: Mapping[str, float]) -> list[str]:
    weights = {key.removeprefix(_HEAD_WEIGHT): value for key, value in metrics.items() if key.startswith(_HEAD_WEIGHT)}
    if not weights:
        return []
    lines = [f"The head's stacking weights: {', '.join(f'{weight:.0%} {name}' for name, weight in weights.items())}."]
    if weights["whittaker"] + weights["linear"] >= MOSTLY:
        lines.append("The data do not support the network, so the head falls back mostly on plain smoothing.")
    return lines
