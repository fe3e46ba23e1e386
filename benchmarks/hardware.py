"""The jitter of the control loop, and the time from a failure of the runner to the safe command.

Both are measured by a subscriber to the controller's command topic.
"""

import signal
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from std_msgs.msg import Float64MultiArray

from benchmarks.paths import PANDA_DIRECTORY
from benchmarks.processes import find_descendants
from benchmarks.ros_harness import (
    SIMULATED_ROBOT_ARGUMENTS,
    SIMULATED_ROBOT_NAMESPACE,
    ReceivedMessage,
    TopicRecorder,
    open_bpe_process,
)
from benchmarks.tables import print_header, print_row

COMMAND_TOPIC = f"{SIMULATED_ROBOT_NAMESPACE}/forward_effort_controller/commands"
CONTROL_RATES_HZ = (100, 500)
JITTER_DURATION_S = 10
FAILURE_SIGNALS = (signal.SIGSTOP,) * 5 + (signal.SIGKILL,) * 5
MAX_ARM_ATTEMPT_COUNT = 60
MOTION_COMMAND_COUNT = 20  # more nonzero commands than this show that an episode is running


def is_safe_command(received: ReceivedMessage) -> bool:
    """Return whether all efforts are zero, which is the safe command of an effort controller."""
    return not any(received.message.data)


def start_motion(recorder: TopicRecorder) -> None:
    """Arm the guard, and wait until an episode is running."""

    def is_moving() -> bool:
        command_count = sum(not is_safe_command(received) for received in recorder.messages)
        return command_count > MOTION_COMMAND_COUNT

    for _ in range(MAX_ARM_ATTEMPT_COUNT):
        recorder.messages.clear()
        recorder.arm_guard()
        if recorder.wait_until(is_moving, timeout=1):
            return
    raise RuntimeError(f"no episode started after {MAX_ARM_ATTEMPT_COUNT} requests to arm")


def measure_jitter(recorder: TopicRecorder, rate_hz: int) -> None:
    start_motion(recorder)
    messages = recorder.record_messages(JITTER_DURATION_S)
    times = [received.receive_time for received in messages if not is_safe_command(received)]
    errors_ms = 1000 * abs(np.diff(times) - 1 / rate_hz)
    print_row(
        f"jitter at {rate_hz} Hz",
        "reported",
        f"median {np.median(errors_ms):.2f} ms, 99% {np.percentile(errors_ms, 99):.2f} ms, "
        f"worst {errors_ms.max():.1f} ms; "
        f"{len(times):,} of {JITTER_DURATION_S * rate_hz:,} commands",
    )


def measure_stop_latency(
    recorder: TopicRecorder, runner: psutil.Process, failure_signal: signal.Signals
) -> float:
    """Return the seconds from sending `failure_signal` to `runner` until the safe command."""
    messages = recorder.messages
    messages.clear()
    failure_time = time.monotonic()
    runner.send_signal(failure_signal)
    is_stopped = recorder.wait_until(lambda: bool(messages) and is_safe_command(messages[-1]))
    if failure_signal == signal.SIGSTOP:
        runner.send_signal(signal.SIGCONT)
    if not is_stopped:
        raise RuntimeError(f"the guard sent no safe command after {failure_signal.name}")
    first_safe_command = next(received for received in messages if is_safe_command(received))
    return first_safe_command.receive_time - failure_time


def measure_stop_latencies(recorder: TopicRecorder, process: psutil.Popen, rate_hz: int) -> None:
    latencies_ms = []
    for failure_signal in FAILURE_SIGNALS:
        start_motion(recorder)
        (runner,) = find_descendants(process, "runner")
        latencies_ms.append(1000 * measure_stop_latency(recorder, runner, failure_signal))
    print_row(
        f"runner's failure to the safe command at {rate_hz} Hz",
        "at most 100 ms",
        f"median {np.median(latencies_ms):.0f} ms, "
        f"worst {max(latencies_ms):.0f} ms of {len(latencies_ms)}",
    )


def measure_control_loop(rate_hz: int, run_path: Path) -> None:
    arguments = (
        "learn",
        PANDA_DIRECTORY / "gains.yaml",
        *SIMULATED_ROBOT_ARGUMENTS,
        f"rate:={rate_hz}",
        "duration:=30",
        "reset_service:=/reset",
        f"run_dir:={run_path}",
    )
    with (
        closing(TopicRecorder(Float64MultiArray, COMMAND_TOPIC)) as recorder,
        open_bpe_process(*arguments) as process,
    ):
        measure_jitter(recorder, rate_hz)
        measure_stop_latencies(recorder, process, rate_hz)


def main() -> None:
    print_header("metric", "target", "measured")
    with tempfile.TemporaryDirectory() as directory:
        for rate_hz in CONTROL_RATES_HZ:
            measure_control_loop(rate_hz, Path(directory, str(rate_hz)))


if __name__ == "__main__":
    main()
