"""Runs, records and scores episodes on a robot."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import MOTION_DURATION, Trajectory
from bpe_ros.hardware.executor import EpisodeCallbacks, EpisodeExecutor, EpisodeOutcome
from bpe_ros.hardware.messages import RequestKind
from bpe_ros.hardware.monitor_client import FaultCheck, StatusCallback, StatusReport
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.simulation.evaluator import (
    RUNNING_STATUS,
    EpisodeRecord,
    EvaluationResult,
    Evaluator,
    EvaluatorCallbacks,
)
from bpe_ros.tasks.robot import ItemizedReturn


@dataclass(frozen=True)
class RobotEvaluatorConfig:
    """The timeout of `RobotEvaluator`.

    Attributes:
        signal_timeout_s: the maximum wait for an episode's last signals, such as delayed poses.
    """

    signal_timeout_s: float = 2.0


DEFAULT_EVALUATOR_CONFIG = RobotEvaluatorConfig()


class RewardBuffer:
    """The rewards that arrive on the setting `reward_topic`.

    Args:
        check_publisher: returns a fault while nothing publishes on `topic`.

    Attributes:
        rewards: the rewards received since the reset before the current episode.
    """

    def __init__(self, topic: str, check_publisher: FaultCheck) -> None:
        self.topic = topic
        self.check_publisher = check_publisher
        self.rewards: list[float] = []
        self._start_index = 0
        self._end_index = 0

    def add_reward(self, reward: float) -> None:
        self.rewards.append(reward)

    def mark_episode_start(self) -> None:
        self._start_index = len(self.rewards)

    def mark_episode_end(self) -> None:
        self._end_index = len(self.rewards)

    @property
    def has_reward_in_episode(self) -> bool:
        return self._end_index > self._start_index

    def get_episode_rewards(self) -> list[float]:
        """Return the rewards received during the episode, or else the first later one, if any."""
        return self.rewards[self._start_index : max(self._end_index, self._start_index + 1)]


class RobotEvaluator(Evaluator):
    """Resets the robot and runs one episode. It ignores the values in `conditions`.

    Args:
        create_executor: called once, with the callback for the executor's status reports.
        log_warning: called with a message for each candidate that fails.
        reward_buffer: the published rewards, which replace the task's reward; or None.
    """

    def __init__(
        self,
        create_executor: Callable[[StatusCallback], EpisodeExecutor],
        callbacks: EvaluatorCallbacks,
        log_warning: Callable[[str], object],
        reward_buffer: RewardBuffer | None = None,
        config: RobotEvaluatorConfig = DEFAULT_EVALUATOR_CONFIG,
    ) -> None:
        self.status_report = StatusReport(RUNNING_STATUS)
        self._callbacks = callbacks
        self._log_warning = log_warning
        self._reward_buffer = reward_buffer
        self._config = config
        self.executor = create_executor(self._report_status)
        self.task = self.executor.task
        self._client = self.executor.client
        self._tracker = self.executor.signal_tracker

    @property
    def status(self) -> str:
        return self.status_report.message

    def evaluate_candidates(
        self, policy: Any, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        if len(candidates) != 1 or len(conditions) != 1:
            raise BpeError(
                "a robot runs one episode at a time, not "
                f"{len(candidates)} candidates under {len(conditions)} conditions"
            )
        solution = Solution(policy, candidates[0])
        fault = self.executor.check_solution(solution)
        if fault is not None:
            return self._create_failure(EpisodeOutcome(fault=fault, is_policy_fault=True))
        self.wait_until_ready()
        self._report_status(StatusReport(RUNNING_STATUS))
        if self._reward_buffer is not None:
            self._reward_buffer.rewards.clear()
        callbacks = EpisodeCallbacks(on_start=self._handle_start, on_end=self._handle_end)
        outcome = self.executor.run_episode(solution, callbacks)
        try:
            if outcome.fault is None:
                return self._score_episode(solution, outcome)
            if self._needs_verification(outcome.fault, outcome.is_policy_fault):
                self.executor.verify_response()
        except FaultError as error:
            outcome = replace(outcome, fault=error.fault, is_policy_fault=False)
        return self._create_failure(outcome)

    def wait_until_ready(self) -> None:
        """Wait until the robot is armed, and everything that an episode needs is connected."""
        self._client.wait_for_permission(self._check_prerequisites)

    def close(self) -> None:
        self._client.close()

    def _check_prerequisites(self) -> Fault | None:
        fault = None
        if self._reward_buffer is not None:
            fault = self._reward_buffer.check_publisher()
        if fault is None and self._tracker.is_required:
            fault = self._tracker.check_received()
        return fault or self.executor.check_prerequisites()

    def _handle_start(self) -> None:
        self._callbacks.on_episode_start()
        if self._reward_buffer is not None:
            self._reward_buffer.mark_episode_start()

    def _handle_end(self) -> None:
        if self._reward_buffer is not None:
            self._reward_buffer.mark_episode_end()

    def _needs_verification(self, fault: Fault, is_policy_fault: bool) -> bool:
        """A robot that ignores its commands can cause any policy fault except a timeout."""
        if fault.code is FaultCode.POLICY_TIMEOUT:
            return self._client.has_permission
        return is_policy_fault

    def _score_episode(self, solution: Solution[Any], outcome: EpisodeOutcome) -> EvaluationResult:
        published_return = None
        if self._reward_buffer is not None:
            published_return = ItemizedReturn(self._sum_rewards(self._reward_buffer))
        trajectory = self._complete_trajectory(solution, outcome)
        self.executor.verify_response()
        episode_return = published_return or self.task.itemize_return(trajectory)
        record = EpisodeRecord(
            recording=self._complete_recording(outcome), reward_terms=episode_return.terms
        )
        return EvaluationResult.from_episode(episode_return.total, record=record)

    def _create_failure(self, outcome: EpisodeOutcome) -> EvaluationResult:
        fault = outcome.fault
        assert fault is not None
        if outcome.is_policy_fault:
            self._log_warning(f"a candidate failed: {fault}")
        record = EpisodeRecord(
            recording=self._complete_recording(outcome),
            needs_repeat=not outcome.is_policy_fault,
            is_deadline_missed=fault.code is FaultCode.DEADLINE_MISSED,
        )
        return EvaluationResult.from_episode(-math.inf, fault, record)

    def _sum_rewards(self, buffer: RewardBuffer) -> float:
        if not buffer.has_reward_in_episode:
            self._report_status(StatusReport(f"waiting for a reward on {buffer.topic}"))
            self._client.idle_until(
                lambda: bool(buffer.get_episode_rewards()) or buffer.check_publisher() is not None
            )
        rewards = buffer.get_episode_rewards()
        if not rewards:
            fault = Fault(FaultCode.REWARD_MISSING, f"no reward was received on {buffer.topic}")
        elif not np.isfinite(rewards).all():
            fault = Fault(FaultCode.RETURN_NOT_FINITE, f"a reward on {buffer.topic} is not finite")
        else:
            return sum(rewards)
        self._client.stop(fault)
        raise FaultError(fault)

    def _complete_trajectory(self, solution: Solution[Any], outcome: EpisodeOutcome) -> Trajectory:
        """Return the input of the reward: the recording at the nominal times, with all signals."""
        assert outcome.recording is not None
        time = self.task.time
        if self._tracker.buffers and self._tracker.is_required:
            self._wait_for_signals(outcome.start_time, outcome.start_time + time[-1])
        signals = self._tracker.interpolate_signals(outcome.start_time + time)
        signals |= _compute_duration_signal(solution)
        return replace(outcome.recording, time=time).with_signals(signals)

    def _wait_for_signals(self, start_time: float, end_time: float) -> None:
        """Wait for samples from `end_time`, and raise `FaultError` if none follows `start_time`.

        A source may stop publishing during the episode, as when an object is occluded.
        """
        self._client.wait_passively(
            RequestKind.IDLE,
            self._config.signal_timeout_s,
            lambda: self._tracker.check_received(since=end_time) is None,
        )
        fault = self._tracker.check_received(since=start_time)
        if fault is not None:
            self._client.stop(fault)
            raise FaultError(fault)

    def _complete_recording(self, outcome: EpisodeOutcome) -> Trajectory | None:
        """Return the episode as it is stored: at the measured times, and with every signal."""
        recording = outcome.recording
        if recording is None:
            return None
        stamps = outcome.start_time + recording.time
        return recording.with_signals(self._tracker.interpolate_signals(stamps))

    def _report_status(self, report: StatusReport) -> None:
        self.status_report = report
        self._callbacks.on_status(report.message)


def _compute_duration_signal(solution: Solution[Any]) -> Mapping[str, Array]:
    """Return `motion/duration` if the policy learns it."""
    if isinstance(solution.policy, TrajectoryPolicy):
        candidates = solution.members[None]  # a batch of one candidate
        durations = solution.policy.bind_parameters(candidates).duration
        if durations is not None:
            return {MOTION_DURATION: durations[0]}
    return {}
