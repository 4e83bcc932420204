"""The text of `hpfilter compare`. The numbers come first in each row, and the settings wrap beside them."""

import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hpfilter_train.cli.unread import warning_about
from hpfilter_train.training.comparison import TEST, VALIDATION, Run, comparable, differing

# With less room than this beside the numbers, the settings go below them.
NARROWEST_SETTINGS = 28


def ranking(runs: Sequence[Run], width: int, *, test: bool) -> str:
    groups = comparable(runs)
    above = runs[0].folder.resolve().parents[len(Path(runs[0].name).parts) - 1]
    blocks = [_wrapped(f"Runs in {above}", width)]
    if len(groups) > 1:
        blocks.append(_wrapped("These runs were scored on different cells, so each group is ranked on its own.", width))
    between = differing([run for group in groups for run in group])
    for number, group in enumerate(groups, 1):
        if len(groups) > 1:
            own = [key for key in between if key.startswith("data") and key not in differing(group)]
            blocks.append(_wrapped(f"Group {number}: {group[0].described(own)}".rstrip(": "), width))
        blocks += _tables(group, width, test)
    if groups:
        legend = "Errors are in training standard deviations, and alpha is the learned median of each order."
        blocks.append(_wrapped(legend if test else f"{legend} Choose a run first, and then add --test.", width))
    for run in runs:
        if run.record.status != "finished":
            own = [word for word in run.record.command[1:] if any(word not in other.record.command for other in runs)]
            heading = _wrapped(" ".join([f"{run.name} ({run.record.status})", *own]), width)
            blocks.append(f"{heading}\n{_wrapped(run.record.reason or '', width, '  ')}")
        if run.record.unread:
            blocks.append(_wrapped(f"{run.name}: {warning_about(run.record.unread)}", width))
    return "\n\n".join(blocks)


def _tables(group: Sequence[Run], width: int, test: bool) -> Iterator[str]:
    keys = differing(group)
    seed = ["seed"] if len({run.settings.get("seed") for run in group}) > 1 else []
    labels = {"run": [f"{run.name} {run.described([*keys, *seed])}" for run in group]}
    alphas = ["/".join(f"{alpha:.3g}" for alpha in run.alphas.values()) or "-" for run in group]
    yield _table("Validation, the best first:", _errors(group, VALIDATION) | {"alpha": alphas} | labels, width)
    if test:
        yield _table("Test, in the same order:", _errors(group, TEST) | labels, width)

    by_setting: dict[str, list[Run]] = {}
    for run in group:
        by_setting.setdefault(run.described(keys), []).append(run)
    if len(by_setting) < len(group):
        ranked = dict(sorted(by_setting.items(), key=lambda item: statistics.mean(_values(item[1], "val/mae"))))
        stages = {"validation": "val/mae", "test": "test/mae"} if test else {"validation": "val/mae"}
        columns = {stage: [_spread(_values(some, key)) for some in ranked.values()] for stage, key in stages.items()}
        columns["seeds"] = [str(len({run.settings.get("seed") for run in some})) for some in ranked.values()]
        columns["settings"] = [settings or "all" for settings in ranked]
        yield _table("The mean MAE and its standard deviation over seeds:", columns, width)


def _values(runs: Sequence[Run], key: str) -> list[float]:
    return [run.metrics[key] for run in runs]


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.4f} ± {f'{statistics.stdev(values):.4f}' if len(values) > 1 else '-':>6}"


def _errors(runs: Sequence[Run], keys: Mapping[str, str]) -> dict[str, list[str]]:
    return {
        heading: [f"{run.metrics[key]:.4f}" if key in run.metrics else "-" for run in runs]
        for heading, key in keys.items()
        if any(key in run.metrics for run in runs)
    }


def _table(title: str, columns: Mapping[str, Sequence[str]], width: int) -> str:
    """The last column is text."""
    *numbers, texts = ([heading, *cells] for heading, cells in columns.items())
    sizes = [max(map(len, cells)) for cells in numbers]
    lines = [_wrapped(title, width)]
    for *cells, text in zip(*numbers, texts, strict=True):
        start = "".join(f"{cell:>{size}}  " for cell, size in zip(cells, sizes, strict=True))
        if width - len(start) < NARROWEST_SETTINGS:
            lines += [start.rstrip(), _wrapped(text, width, "    ")]
        else:
            lines.append(start + _wrapped(text, width, " " * len(start))[len(start) :])
    return "\n".join(lines)


def _wrapped(text: str, width: int, indent: str = "") -> str:
    """A path that is longer than a line stays whole, so that it can be copied."""
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
