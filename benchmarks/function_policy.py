"""The processor time of an episode with a user's function as the policy, and with `linear`.

Both run side by side on `backend:=fast`, with the same task, conditions and batch size.
"""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.paths import EXAMPLES_DIRECTORY
from benchmarks.tables import print_header, print_row
from bpe_ros.policies.function.state import State
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem

CANDIDATE_COUNT = 16
CONDITION_COUNT = 4
BATCH_COUNT = 15
PANDA_GOAL_RAD = np.array([0.3, -0.5, 0.2, -2.1, 0.2, 1.8, 0.5])
PANDA_GAIN_SCALES = np.array([1.0, 1.0, 1.0, 1.0, 0.2, 0.2, 0.05])
BOUNDARY_LAYER_RAD_S = 0.3  # the half-width of the linear region of sliding mode control


def compute_cart_pole_force(
    state: State,
    energy_gain: float = 2.0,
    cart_position_gain: float = 2.0,
    cart_velocity_gain: float = 2.0,
    catch_angle: float = 0.3,
    gains: tuple[float, ...] = (1.0, 2.0, 30.0, 5.0),
) -> float:
    """A state machine with string modes, a timer and trigonometry."""
    cart_position, angle = state.position
    cart_speed, pole_speed = state.velocity
    tilt = math.atan2(math.sin(angle - math.pi), math.cos(angle - math.pi))
    mode = state.memory.setdefault("mode", "pulse")
    if mode == "pulse" and state.time > 0.2:
        mode = "swing"
    elif mode == "swing" and abs(tilt) < catch_angle:
        mode = "balance"
    elif mode == "balance" and abs(tilt) > 2 * catch_angle:
        mode = "swing"
    state.memory["mode"] = mode
    if mode == "pulse":
        return 3.0
    if mode == "balance":
        return (
            gains[0] * cart_position
            + gains[1] * cart_speed
            + gains[2] * tilt
            + gains[3] * pole_speed
        )
    energy = 0.02 * pole_speed**2 + math.cos(tilt) - 1
    pumping_force = max(-3.0, min(3.0, energy_gain * energy * pole_speed * math.cos(tilt)))
    return -pumping_force - cart_position_gain * cart_position - cart_velocity_gain * cart_speed


def compute_panda_pid_efforts(
    state: State,
    kp: tuple[float, ...] = (20.0,) * 7,
    kd: tuple[float, ...] = (8.0,) * 7,
    ki: float = 5.0,
    integral_limit: float = 0.05,
) -> Any:
    """NumPy on seven joints, with a clamped integrator and a filtered velocity."""
    memory = state.memory
    error = PANDA_GOAL_RAD - state.position
    memory["integral"] = np.clip(
        memory.get("integral", 0.0) + 0.01 * error, -integral_limit, integral_limit
    )
    memory["velocity"] = 0.2 * memory.get("velocity", 0.0) + 0.8 * state.velocity
    effort = np.array(kp) * error + ki * memory["integral"] - np.array(kd) * memory["velocity"]
    return PANDA_GAIN_SCALES * effort


def compute_panda_sliding_mode_efforts(
    state: State, slope: float = 2.0, gain: float = 2.0
) -> list[float]:
    """A Python loop with a three-way branch for each joint: 2,187 paths."""
    efforts = []
    for goal, scale, position, velocity in zip(
        PANDA_GOAL_RAD, PANDA_GAIN_SCALES, state.position, state.velocity, strict=True
    ):
        surface = slope * (goal - position) - velocity
        if surface > BOUNDARY_LAYER_RAD_S:
            efforts.append(scale * gain)
        elif surface < -BOUNDARY_LAYER_RAD_S:
            efforts.append(-scale * gain)
        else:
            efforts.append(scale * gain * surface / BOUNDARY_LAYER_RAD_S)
    return efforts


@dataclass(frozen=True)
class FunctionCase:
    """An example's task. Its policy is a function of this file, unless `function_name` is None."""

    example_path: str
    function_name: str | None = None
    ranges: dict[str, list[float]] | None = None

    def load_settings(self, **overrides: Any) -> Settings:
        setting_values: dict[str, Any] = {"backend": "fast"}
        if self.function_name is not None:
            setting_values["policy"] = f"{__file__}:{self.function_name}"
            setting_values["policy_parameters"] = self.ranges
        return load_settings(EXAMPLES_DIRECTORY / self.example_path, setting_values | overrides)


CASES = (
    FunctionCase("reaction_wheel/reaction_wheel.yaml"),
    FunctionCase(
        "cartpole/cartpole.yaml",
        "compute_cart_pole_force",
        {
            "energy_gain": [-10, 10],
            "cart_position_gain": [0.3, 30],
            "cart_velocity_gain": [0.3, 30],
            "catch_angle": [0.1, 1],
            "gains": [-60, 60],
        },
    ),
    FunctionCase(
        "panda/gains.yaml",
        "compute_panda_pid_efforts",
        {"kp": [2, 500], "kd": [0.5, 60], "ki": [0.5, 100], "integral_limit": [0.005, 0.5]},
    ),
    FunctionCase(
        "panda/gains.yaml",
        "compute_panda_sliding_mode_efforts",
        {"slope": [0.5, 20], "gain": [0.5, 30]},
    ),
)


@dataclass(frozen=True)
class EpisodeTiming:
    """Seconds of processor time. The first batch includes tracing, and loading the kernels."""

    first_batch_s: float
    episode_s: float


def measure_episode_timing(settings: Settings) -> EpisodeTiming:
    """Time batches of copies of the initial candidate. `episode_s` is from the median batch."""
    problem = create_problem(settings)
    rng = np.random.default_rng(0)
    conditions = problem.task.sample_conditions(rng, CONDITION_COUNT)
    candidates = np.tile(problem.policy.get_search_space(rng).mean, (CANDIDATE_COUNT, 1, 1))
    batch_times = []
    with create_simulator(problem) as simulator:
        for _ in range(BATCH_COUNT):
            start_time = time.process_time()
            simulator.evaluate_candidates(problem.policy, candidates, conditions)
            batch_times.append(time.process_time() - start_time)
    episode_time = float(np.median(batch_times)) / (CANDIDATE_COUNT * CONDITION_COUNT)
    return EpisodeTiming(first_batch_s=batch_times[0], episode_s=episode_time)


def main() -> None:
    print_header("function", "linear, µs", "function, µs", "ratio", "first batch, s")
    for case in CASES:
        settings = case.load_settings()
        linear_timing = measure_episode_timing(
            settings.replace(policy="linear", policy_parameters={})
        )
        function_timing = measure_episode_timing(settings)
        print_row(
            str(settings.policy).rpartition(":")[-1],
            f"{1e6 * linear_timing.episode_s:.0f}",
            f"{1e6 * function_timing.episode_s:.0f}",
            f"{function_timing.episode_s / linear_timing.episode_s:.2f}",
            f"{function_timing.first_batch_s:.1f}",
        )


if __name__ == "__main__":
    main()
