"""Runs the swing-up benchmark of commit 259842d, which searches for a network, in its checkout."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REFERENCE_COMMIT = "259842d"
REFERENCE_NAMES = ("pendulum", "cart-pole", "Furuta")
SCRIPT_TEMPLATE = """\
from benchmarks.sim_to_robot import swing_up
swing_up({name!r}, {seeds!r}, peers=False)
"""
SUMMARY_PATTERN = re.compile(r"(?P<median>[\d.]+) s between two \(at most (?P<worst>[\d.]+)\)")


@dataclass(frozen=True)
class ComputingTime:
    """The median and the maximum, over runs, of a run's longest processor time between episodes."""

    median_s: float
    worst_s: float

    def __str__(self) -> str:
        return f"{self.median_s:.1f} s, {self.worst_s:.1f} s"


def measure_reference(checkout: Path, name: str, seeds: range) -> ComputingTime:
    """Run one of `REFERENCE_NAMES` on the test systems of `seeds`, and copy its log to stderr."""
    checkout = checkout.absolute()
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT_TEMPLATE.format(name=name, seeds=seeds)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    print(f"{REFERENCE_COMMIT}: {process.stdout}", file=sys.stderr, flush=True)
    summary = SUMMARY_PATTERN.search(process.stdout)
    if summary is None:
        raise RuntimeError(f"the benchmark in {checkout} printed no computing time for {name}")
    return ComputingTime(median_s=float(summary["median"]), worst_s=float(summary["worst"]))
