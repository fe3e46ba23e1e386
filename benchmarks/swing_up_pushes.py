"""Trials in which a swing-up robot is pushed, and has to end upright."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.swing_up_system import (
    UPRIGHT_TOLERANCE_RAD,
    FeedbackController,
    Push,
    SwingUpEpisode,
    SwingUpSystem,
)
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault

PUSH_STREAM = 8  # separates the random stream of the pushes from others with the same seed
NOISE_STREAM = 9


@dataclass(frozen=True)
class PushConfig:
    """The constants of a push trial.

    Attributes:
        duration_s: the duration of a pushed episode.
        balance_timeout_s: the time by which the robot must have been upright for one second.
        max_wait_s: the longest time from the end of that second to a push in balance.
        velocity_factor_range: the range of the change in a link's angular velocity, as a multiple
            of its natural frequency.
        fallen_angle_rad: the angle from upright beyond which a link has fallen.
        escalation_factor: the factor on the next push, if the controller caught the last one.
        max_push_count: the number of caught pushes after which a trial passes without a fall.
    """

    duration_s: float = 20.0
    balance_timeout_s: float = 8.0
    max_wait_s: float = 2.0
    velocity_factor_range: tuple[float, float] = (0.6, 0.9)
    fallen_angle_rad: float = np.pi / 2
    escalation_factor: float = 1.5
    max_push_count: int = 10


@dataclass(frozen=True, eq=False)
class PushResult:
    """The last `episode` of a trial, and its `push`, which is None if the robot never balanced."""

    is_successful: bool
    episode: SwingUpEpisode
    push: Push | None = None

    @property
    def fault(self) -> Fault | None:
        return self.episode.fault


@dataclass(frozen=True, eq=False)
class PushTrial:
    """Pushes a random unstable link in a random direction, at a random time.

    A trial is successful if it has no fault, and its final second is as in a successful episode.
    All episodes of a trial have the same noise, so that they are equal until the push. The state of
    `system.rng` is not changed.
    """

    system: SwingUpSystem
    controller: FeedbackController
    seed: int
    config: PushConfig = PushConfig()

    def push_in_balance(self) -> PushResult:
        """Push the balanced robot over. A push that it catches is repeated with a larger one."""
        config = self.config
        episode = self._run_episode(config.balance_timeout_s)
        arrival_index = self._find_arrival_index(episode)
        if arrival_index is None:
            return PushResult(is_successful=False, episode=episode)
        first_index = arrival_index + self.system.hold_step_count
        push = self._sample_push(first_index, first_index + self._count_steps(config.max_wait_s))
        for _ in range(config.max_push_count):
            result = self._run_push(push)
            tilt = self._compute_tilt(result.episode)[push.step_index :]
            if not result.is_successful or tilt.max() > config.fallen_angle_rad:
                break
            push = replace(push, velocity_change=config.escalation_factor * push.velocity_change)
        return result

    def push_during_swing(self) -> PushResult:
        """Push the robot before it is upright."""
        episode = self._run_episode(self.config.balance_timeout_s)
        arrival_index = self._find_arrival_index(episode)
        if arrival_index is None:
            return PushResult(is_successful=False, episode=episode)
        return self._run_push(self._sample_push(0, arrival_index))

    def _run_push(self, push: Push) -> PushResult:
        episode = self._run_episode(self.config.duration_s, push)
        return PushResult(self.system.is_balanced_at_end(episode), episode, push)

    def _run_episode(self, duration: float, push: Push | None = None) -> SwingUpEpisode:
        system = self.system.copy_with_seed([self.seed, NOISE_STREAM])
        return system.run_episode(self.controller, self._count_steps(duration), push)

    def _sample_push(self, first_step_index: int, last_step_index: int) -> Push:
        task = self.system.task
        dynamics = task.robot.rigid_body_dynamics
        rng = np.random.default_rng([self.seed, PUSH_STREAM])
        index = int(rng.choice(np.flatnonzero(task.balance_metric.is_unstable)))
        stiffness = dynamics.compute_gravity_stiffness(task.goal.position)[index, index]
        inertia = dynamics.compute_mass_matrix(task.goal.position)[index, index]
        natural_frequency = np.sqrt(abs(stiffness) / inertia)
        factor = rng.choice([-1, 1]) * rng.uniform(*self.config.velocity_factor_range)
        return Push(
            step_index=int(rng.integers(first_step_index, last_step_index, endpoint=True)),
            joint_index=index,
            velocity_change=float(factor * natural_frequency),
        )

    def _find_arrival_index(self, episode: SwingUpEpisode) -> int | None:
        """Return the first step from which every link stays upright for one second, if any."""
        is_upright = self._compute_tilt(episode) < UPRIGHT_TOLERANCE_RAD
        if len(is_upright) < self.system.hold_step_count:
            return None
        is_held = sliding_window_view(is_upright, self.system.hold_step_count).all(axis=1)
        return int(is_held.argmax()) if is_held.any() else None

    def _compute_tilt(self, episode: SwingUpEpisode) -> Array:
        """Return the (steps,) largest angle of an unstable link from upright."""
        errors = self.system.compute_goal_errors(episode.true_position)
        return errors[:, self.system.task.balance_metric.is_unstable].max(axis=1)

    def _count_steps(self, duration: float) -> int:
        return round(duration / self.system.task.robot.control_period)
