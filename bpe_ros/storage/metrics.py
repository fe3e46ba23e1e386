"""The metrics of each iteration, and `metrics.csv`."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.storage.returns import ReturnEstimate

METRIC_NAMES = (
    "iteration",
    "episodes",
    "return_mean",
    "return_std",
    "return_best",
    "controller_return",
    "controller_error",
    "entropy",
    "ess",  # the effective sample size of the candidates' weights
    "kl",  # the KL divergence of the weights from uniform
    "beta",  # the inverse temperature of the weights
    "failed",  # the number of failed episodes
)
METRICS_HEADER = ",".join(METRIC_NAMES) + "\n"

MetricsRow = dict[str, float]
"""A value for each of `METRIC_NAMES`, with NaN for a metric that the iteration lacks."""


def format_metrics_row(row: MetricsRow) -> str:
    """Return `row` as a line of `metrics.csv`, with enough digits for an exact round trip."""
    cells = ["" if math.isnan(row[name]) else repr(row[name]) for name in METRIC_NAMES]
    return ",".join(cell.removesuffix(".0") for cell in cells) + "\n"


def read_metrics(path: Path) -> dict[str, Array]:
    """Return each (iterations,) column of the file by name. A truncated last line is ignored."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(line for line in file if line.endswith("\n"))
        cell_values = (float(row[name] or "nan") for row in reader for name in METRIC_NAMES)
        try:
            table = np.fromiter(cell_values, dtype=float).reshape(-1, len(METRIC_NAMES))
        except (KeyError, ValueError, csv.Error) as error:
            raise BpeError(
                f"{path} is corrupt at line {reader.line_num}: "
                f"a value is missing or invalid ({error})"
            ) from None
    return dict(zip(METRIC_NAMES, table.T, strict=True))


def get_latest_return(metrics: Mapping[str, Array]) -> ReturnEstimate:
    """Return the controller's last evaluation, with a mean of NaN if it was never evaluated."""
    evaluated_indices = np.flatnonzero(~np.isnan(metrics["controller_return"]))
    row_index = evaluated_indices[-1] if evaluated_indices.size else -1
    return ReturnEstimate(
        mean=float(metrics["controller_return"][row_index]),
        standard_error=float(metrics["controller_error"][row_index]),
    )


def create_episode_row(
    *, iteration: int, episode_count: int, episode_return: float, controller_return: float
) -> MetricsRow:
    """Return the row of an iteration that consists of one episode."""
    row = dict.fromkeys(METRIC_NAMES, math.nan)
    row["iteration"] = iteration
    row["episodes"] = episode_count
    row["controller_return"] = controller_return
    row["failed"] = int(episode_return == -math.inf)
    if math.isfinite(episode_return):
        row["return_mean"] = episode_return
        row["return_best"] = episode_return
    return row
