"""Timing that the benchmarks share."""

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch


class Clock:
    """Wall time, unless a benchmark asks for CPU time."""

    read: Callable[[], float] = time.perf_counter


def choose_threads(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line, and give us and whitsmooth-rust 2 threads, or 1 with `--cpu-time`."""
    parser.add_argument("--cpu-time", action="store_true", help="time one thread by its CPU time, on a busy machine")
    args = parser.parse_args()
    threads = 1 if args.cpu_time else 2
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    if args.cpu_time:
        Clock.read = time.process_time
    return args


def seconds(function: Callable[[], object], budget: float = 1.0, least: int = 3) -> float:
    """The median time of a call, after one to warm up."""

    def once() -> float:
        start = Clock.read()
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return Clock.read() - start

    first = once()
    return statistics.median(once() for _ in range(max(least, min(2000, int(budget / first)))))


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    name = names[0].split(": ")[1] if names else platform.processor()
    return f"{name}, {os.cpu_count()} cores, {torch.get_num_threads()} threads, torch {torch.__version__}"


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
