"""Episodes on the simulated robot with the default timeouts, while every core is busy.

python -m benchmarks.false_stops [--episodes N] [--busy N]
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.paths import PANDA_DIRECTORY
from benchmarks.processes import LOG_FILE, start_bpe
from benchmarks.tables import print_row
from bpe_ros.storage.episode_log import read_episode_entries

POLL_PERIOD_S = 0.5
MAX_ERROR_LENGTH = 300
STOP_PATTERN = re.compile(r"(?:stopped|commanded to stop.*?): (?P<cause>.*) - To go on")

COMMON_ARGUMENTS = (
    "backend:=robot sim_robot:=true armed:=true episodes:=16 duration:=1 homing_speed:=1 "
    "model_based:=false"
)
GAINS_PATH = PANDA_DIRECTORY / "gains.yaml"
LINEAR_POLICY = f"{GAINS_PATH} policy:=linear"
ARGUMENTS_BY_CASE = {
    "effort": str(GAINS_PATH),
    "effort, held by friction": f"{GAINS_PATH} sim_friction:=0.05",
    "velocity, with jitter": f"{LINEAR_POLICY} interface:=velocity sim_jitter:=0.01",
    "position, with no manager": f"{LINEAR_POLICY} interface:=position sim_manager:=false",
    "trajectory": f"{PANDA_DIRECTORY / 'motion.yaml'} duration:=2",
}


@dataclass(frozen=True)
class RunResult:
    """`stop_cause` is the guard's message, or the end of a failed run's log, or None."""

    episode_count: int
    stop_cause: str | None


def run_until_stop(arguments: str, directory: Path) -> RunResult:
    """Run `bpe learn` until it ends, or until it reports that the guard has stopped the robot."""
    log_path = directory / LOG_FILE
    process = start_bpe(f"learn {COMMON_ARGUMENTS} {arguments} run_dir:=run", directory)
    stop_cause = None
    while process.poll() is None and stop_cause is None:
        time.sleep(POLL_PERIOD_S)
        match = STOP_PATTERN.search(log_path.read_text())
        if match is not None:
            stop_cause = match["cause"]
            process.terminate()
    exit_code = process.wait()
    episode_count = len(read_episode_entries(directory / "run"))
    if exit_code != 0 and stop_cause is None:
        stop_cause = log_path.read_text()[-MAX_ERROR_LENGTH:]
        if episode_count == 0:
            raise RuntimeError(f"bpe learn failed before its first episode: {stop_cause}")
    return RunResult(episode_count=episode_count, stop_cause=stop_cause)


def count_false_stops(min_episode_count: int) -> None:
    episode_count = 0
    run_count = 0
    stop_count = 0
    for name, arguments in itertools.cycle(ARGUMENTS_BY_CASE.items()):
        with tempfile.TemporaryDirectory() as directory:
            result = run_until_stop(arguments, Path(directory))
        episode_count += result.episode_count
        run_count += 1
        message = f"{name}: {result.episode_count} episodes."
        if result.stop_cause is not None:
            stop_count += 1
            message += f" {result.stop_cause}"
        print(message, file=sys.stderr, flush=True)
        if episode_count >= min_episode_count:
            break
    print_row(
        "false stops",
        "0 in 200 episodes",
        f"{stop_count} in {episode_count}, over {run_count} runs",
    )


def main() -> None:
    core_count = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--busy", type=int, default=core_count, help="the number of busy loops")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        for _ in range(arguments.busy):
            busy_process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            stack.callback(busy_process.kill)
        count_false_stops(arguments.episodes)


if __name__ == "__main__":
    main()
