"""Decides whether a simulation may run the trace of a function in place of the function."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bpe_ros.core.arrays import Indices
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Trajectory
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.policies.function.bound_function import BoundFunction
from bpe_ros.policies.function.constants import LearnedConstant
from bpe_ros.policies.function.user_function import UserFunction

if TYPE_CHECKING:
    from bpe_ros.policies.function.tracing.tracer import Trace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerificationConfig:
    """Parameters of the comparison of a trace with its function.

    Attributes:
        tolerance: the largest error of a command, relative to the joint's largest command in the
            episode. It is nonzero because sums and powers may be rounded differently.
        interval_growth_factor: the factor by which the batch count grows between verifications,
            which repeat because later candidates reach other branches. Each verifies one episode.
        max_reported_limitation_count: the most limitations that the fallback notice lists.
    """

    tolerance: float = 1e-9
    interval_growth_factor: int = 2
    max_reported_limitation_count: int = 3


class FunctionAccelerator:
    """Traces `function` on first use, and discards the trace if it ever disagrees with Python.

    An instance refers to the user's code, so it is never stored or sent: it is unpickled as None.
    """

    def __init__(
        self,
        function: UserFunction,
        constants: Sequence[LearnedConstant],
        config: VerificationConfig = VerificationConfig(),
    ) -> None:
        self.function = function
        self.constants = constants
        self._config = config
        self._is_rejected = False
        self._batch_count = 0
        self._next_verified_batch = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    @cached_property
    def trace(self) -> "Trace":
        from bpe_ros.policies.function.tracing.tracer import trace_function  # imports numba

        return trace_function(self.function, self.constants)

    def compile_candidates(
        self, candidate_values: Sequence[Sequence[Any]]
    ) -> CompiledPolicy | None:
        """Return the program for the (J, n) constants `candidate_values`, or None to use Python.

        An episode in which the program's first command is NaN has to be repeated in Python.
        """
        from bpe_ros.kernels.program import CompiledProgram

        if self._is_rejected:
            return None
        if self.trace.program is None:
            self._report_fallback("every episode", self._format_limitations())
            return None
        return CompiledProgram(self.trace.program, np.array(candidate_values, float))

    def verify_batch(self, candidate_values: Sequence[Sequence[Any]], episodes: Trajectory) -> bool:
        """Return whether the program's (J, K) `episodes` for `candidate_values` are valid."""
        self._batch_count += 1
        if self._batch_count < self._next_verified_batch:
            return True
        self._next_verified_batch *= self._config.interval_growth_factor
        step_counts = count_finite_steps(episodes)
        candidate_index, episode_index = np.argwhere(step_counts == step_counts.max())[-1]
        if not self._matches_function(
            candidate_values[candidate_index],
            episodes.select_episodes((candidate_index, episode_index)),
        ):
            self._is_rejected = True
            self._report_fallback("every episode", "gives other commands than its compiled form")
        return not self._is_rejected

    def report_repeated_episodes(self) -> None:
        """Explain why the program failed in episodes that the function then completed."""
        self._report_fallback("some episodes", self._format_limitations())

    def _matches_function(self, constant_values: Sequence[Any], episode: Trajectory) -> bool:
        """Return whether the program and the function agree on the finite steps of `episode`."""
        from bpe_ros.kernels.policy_runner import PolicyRunner

        function = self.function
        program = self.compile_candidates([constant_values])
        assert program is not None
        runner = PolicyRunner(program, 1, function.joint_count, function.driven_count)
        bound_function = BoundFunction(function, self.constants, [constant_values])
        step_count = int(count_finite_steps(episode))
        actual = np.zeros((step_count, function.driven_count))
        expected = np.zeros_like(actual)
        for step in range(step_count):
            time = episode.time[step]
            position = episode.position[None, step]
            velocity = episode.velocity[None, step]
            actual[step] = runner.compute_commands(time, position, velocity)[0]
            signals = {JOINT_POSITION: position, JOINT_VELOCITY: velocity}
            try:
                expected[step] = bound_function.compute_commands(time, signals)[0]
            except BpeError:
                return False
        tolerance = self._config.tolerance * abs(actual).max(axis=0, initial=0)
        return bool((abs(actual - expected) <= tolerance).all())

    def _format_limitations(self) -> str:
        limitations = self.trace.limitations[: self._config.max_reported_limitation_count]
        return ", and ".join(limitations) or "has an intermediate result that is not finite"

    def _report_fallback(self, subject: str, reason: str) -> None:
        function = self.function
        _log_notice_once(
            f"{function.file_name}: {function.name} is simulated in Python for {subject}, which is "
            f"much slower, because it {reason}."
        )


def count_finite_steps(episodes: Trajectory) -> Indices:
    """Return the number of steps of each episode before its first command that is not finite."""
    is_finite = np.isfinite(episodes.command).all(axis=-1)
    return np.where(is_finite.all(axis=-1), is_finite.shape[-1], is_finite.argmin(axis=-1))


@cache
def _log_notice_once(message: str) -> None:
    """Log `message` once, although a process may create the same policy several times."""
    logger.info("%s", message)
