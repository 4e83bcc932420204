"""A network with a baseline reconstructs the anomalies: the departures from that baseline, in each series' spread."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from hpfilter_train.data.baseline import Layer
from hpfilter_train.data.batch import Batch
from hpfilter_train.data.log_transform import compress, expand
from hpfilter_train.methods.linear import neighbours
from hpfilter_train.methods.whittaker import row_spans
from hpfilter_train.solver import whittaker_smooth

# The local level is a running mean over some 30 steps, which sinks to 0 in a gap of ten times that.
LEVEL_ALPHA, LEVEL_PULL = 200.0, 0.01
# The weights of the same time of day, one and more days away.
DAY_WEIGHTS = (1.0, 0.7, 0.5, 0.35, 0.25)
LEAST_EXPLAINED = 1e-3


def _with_steady_others(batch: Batch) -> Batch:
    """Where all other series are missing, their prediction would drop to 0 and make the anomaly jump."""
    layers = list(batch["baseline"].unbind(3))
    present = layers[Layer.EXPLAINED] > LEAST_EXPLAINED
    others = layers[Layer.OTHERS]
    layers[Layer.OTHERS] = others.where(present, neighbours(others, present, batch["times"]).line)
    return batch | {"baseline": torch.stack(layers, 3)}


def as_anomalies(batch: Batch, has_stations: bool) -> Batch:
    if has_stations:
        batch = _with_steady_others(batch)
    cycle, others, _, centre, spread, lowest, knee = batch["baseline"].unbind(3)

    def anomalies(cells: Tensor) -> Tensor:
        return (compress(cells, lowest, knee) - centre) / spread - cycle - others

    masks = {"values": "observed", "target": "hidden"}
    return batch | {key: anomalies(batch[key]).where(batch[masks[key]], 0) for key in masks if key in batch}


def from_anomalies(anomalies: Tensor, batch: Batch) -> Tensor:
    cycle, others, _, centre, spread, lowest, knee = batch["baseline"].unbind(3)
    return expand(centre + spread * (cycle + others + anomalies), lowest, knee)


def anomaly_features(batch: Batch, linear: Tensor, steps_per_day: int) -> list[Tensor]:
    """Each is shaped like the values. `steps_per_day` is 0 without a daily cycle."""
    values, observed, times = batch["values"], batch["observed"], batch["times"]
    cycle, others = batch["baseline"][..., Layer.CYCLE], batch["baseline"][..., Layer.OTHERS]
    seen = observed.to(values.dtype)
    weights = seen + LEVEL_PULL
    alpha = LEVEL_ALPHA * row_spans(times, 1)
    level = whittaker_smooth(
        values / weights, alpha, weights=weights, times=times, order=1, lengths=batch["lengths"], check=False
    )
    # What the baseline does within a gap, beyond a straight line.
    baseline = cycle + others
    bend = baseline - neighbours(baseline, observed, times).line
    features = [cycle, others, batch["baseline"][..., Layer.EXPLAINED], bend, baseline + linear, level]
    if steps_per_day:
        total, count = (_on_other_days(cells, steps_per_day) for cells in ((values - level) * seen, seen))
        features.append(total / (count + DAY_WEIGHTS[-1]))
    return features


def _on_other_days(cells: Tensor, steps_per_day: int) -> Tensor:
    reach, steps = len(DAY_WEIGHTS) * steps_per_day, cells.shape[1]
    padded = pad(cells, (0, 0, reach, reach))
    total = torch.zeros_like(cells)
    for days, weight in enumerate(DAY_WEIGHTS, 1):
        for start in (reach - days * steps_per_day, reach + days * steps_per_day):
            total = total + weight * padded.narrow(1, start, steps)
    return total
