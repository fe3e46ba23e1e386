"""The `Evaluator` interface, which simulators, worker pools and robots implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import Trajectory

EpisodeIndex = tuple[int, int]
"""The index of a candidate, and the index of the conditions under which it ran."""

RUNNING_STATUS = "running"


@dataclass(frozen=True, eq=False)
class EpisodeRecord:
    """The data of one episode on a robot, in addition to its return and its fault.

    Attributes:
        recording: the signals up to the end or the fault, or None if the policy never ran.
        reward_terms: the sum of each term of the reward, if the reward names its terms.
        needs_repeat: whether the episode was interrupted by a cause other than the candidate, so
            that its return is invalid.
        is_deadline_missed: whether a delay on this computer caused the interruption.
    """

    recording: Trajectory | None = None
    reward_terms: Mapping[str, float] = field(default_factory=dict)
    needs_repeat: bool = False
    is_deadline_missed: bool = False


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The outcome of J candidates under K conditions.

    Attributes:
        returns: (J, K) the return of each episode, or -inf if the episode failed.
        faults: the cause of each failed episode, where it is known.
        episodes: the records of the episodes that ran on a robot. A simulation has none.
    """

    returns: Array
    faults: Mapping[EpisodeIndex, Fault] = field(default_factory=dict)
    episodes: Mapping[EpisodeIndex, EpisodeRecord] = field(default_factory=dict)

    @classmethod
    def from_episode(
        cls, episode_return: float, fault: Fault | None = None, record: EpisodeRecord | None = None
    ) -> Self:
        """Return the result of one candidate in one episode."""
        return cls(
            returns=np.array([[episode_return]], float),
            faults={} if fault is None else {(0, 0): fault},
            episodes={} if record is None else {(0, 0): record},
        )

    @classmethod
    def concatenate_candidates(cls, results: Sequence["EvaluationResult"]) -> Self:
        """Join the results of consecutive groups of candidates under the same conditions."""
        faults: dict[EpisodeIndex, Fault] = {}
        episodes: dict[EpisodeIndex, EpisodeRecord] = {}
        offset = 0
        for result in results:
            faults |= {(offset + j, k): fault for (j, k), fault in result.faults.items()}
            episodes |= {(offset + j, k): record for (j, k), record in result.episodes.items()}
            offset += len(result.returns)
        returns = np.concatenate([result.returns for result in results])
        return cls(returns=returns, faults=faults, episodes=episodes)

    @property
    def first_fault(self) -> Fault | None:
        """The fault with the lowest index."""
        return self.faults[min(self.faults)] if self.faults else None

    def get_episode(self, index: EpisodeIndex = (0, 0)) -> EpisodeRecord:
        """Return the record of the episode at `index`, or an empty record if there is none."""
        return self.episodes.get(index, EpisodeRecord())


def _ignore_event(*arguments: object) -> None:
    pass


@dataclass(frozen=True)
class EvaluatorCallbacks:
    """The progress callbacks of an evaluator that runs in real time.

    Attributes:
        on_episode_start: called when a candidate takes control of the robot.
        on_status: called with each new `Evaluator.status`.
    """

    on_episode_start: Callable[[], None] = _ignore_event
    on_status: Callable[[str], None] = _ignore_event


class Evaluator(ABC):
    """Runs episodes of one task. It is a context manager that closes itself.

    In simulation, a candidate's returns depend only on that candidate and the conditions, bit for
    bit, so candidates may be divided among workers arbitrarily.
    """

    @abstractmethod
    def evaluate_candidates(
        self, policy: Any, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run each candidate under each of the K `conditions`.

        Args:
            policy: a `Parameterization` of the kind that this evaluator can run.
            candidates: (J, M, n) J ensembles of M members with n parameters each. M is 1 for an
                optimizer's sample, and may be larger for a learned controller.
        """

    @property
    def status(self) -> str:
        """The current activity of the evaluator, as a message for the user."""
        return RUNNING_STATUS

    @property
    def repeated_episode_count(self) -> int:
        """The number of episodes so far that moved a robot but could not be scored."""
        return 0

    def close(self) -> None:  # noqa: B027 - optional
        """Release the evaluator's resources."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
