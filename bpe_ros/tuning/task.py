"""The task of tuning other nodes' parameters."""

import shutil
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Self

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.settings.tasks import TuningTaskSettings
from bpe_ros.settings.tuning import TuningSettings
from bpe_ros.tasks.base import Task
from bpe_ros.tuning.parameterization import TunableParameters
from bpe_ros.tuning.selection import ParameterSelection, parse_selection

if TYPE_CHECKING:
    from bpe_ros.robot.dynamics import DynamicsParameters

DEFAULT_TRIAL_BUDGET = 30


class ScoreSourceKind(StrEnum):
    """The source of a trial's score. Each value is the name of the setting that selects it."""

    SERVICE = "trial_service"
    COMMAND = "trial_command"
    USER = "ask"
    TOPIC = "reward_topic"
    ROBOT_TASK = "task"


@dataclass(frozen=True, eq=False, kw_only=True)
class TuningTask(Task):
    """A task whose episodes are trials of other nodes' parameter values.

    The parameterization depends on the running nodes: see `selection.create_parameterization`.

    Attributes:
        selection: the parameters to tune, and their bounds.
    """

    settings_group = TuningTaskSettings

    selection: ParameterSelection
    score_source_kind: ScoreSourceKind

    @classmethod
    def from_settings(cls, settings: TuningTaskSettings) -> Self:
        selection = parse_selection(settings.tune)
        score_source_kind = _select_score_source(settings)
        if settings.trial_command and not shutil.which(settings.trial_command[0]):
            raise BpeError(f"trial_command: there is no executable {settings.trial_command[0]}")
        unused_settings: frozenset[str] = frozenset()
        if not settings.uses_robot_task:
            used_names = {*TuningSettings.model_fields, "reward_topic"}
            unused_settings = frozenset(TuningTaskSettings.model_fields.keys() - used_names)
        return cls(
            name="tuning",
            backends=("robot",),
            default_budget=DEFAULT_TRIAL_BUDGET,
            unused_settings=unused_settings,
            selection=selection,
            score_source_kind=score_source_kind,
        )

    @property
    def uses_robot_task(self) -> bool:
        """Whether a trial is an episode of a robot's task."""
        return self.score_source_kind is ScoreSourceKind.ROBOT_TASK

    def create_policy(self, dynamics: "DynamicsParameters | None" = None) -> TunableParameters:
        """Return an empty parameterization, since the ranges depend on the running nodes."""
        return TunableParameters()

    def is_policy_compatible(
        self, policy: Parameterization, local_policy: Parameterization
    ) -> bool:
        if not isinstance(policy, TunableParameters):
            return False
        selected_names = {(node, name) for node, names in self.selection.items() for name in names}
        tuned_names = {(tuned_range.node, tuned_range.name) for tuned_range in policy.ranges}
        return tuned_names == selected_names


def _select_score_source(settings: TuningTaskSettings) -> ScoreSourceKind:
    is_selected = {
        ScoreSourceKind.SERVICE: bool(settings.trial_service),
        ScoreSourceKind.COMMAND: bool(settings.trial_command),
        ScoreSourceKind.USER: settings.ask,
        # A robot's task may read its episode reward from `reward_topic`.
        ScoreSourceKind.TOPIC: bool(settings.reward_topic) and not settings.uses_robot_task,
        ScoreSourceKind.ROBOT_TASK: settings.uses_robot_task,
    }
    kinds = [kind for kind in ScoreSourceKind if is_selected[kind]]
    if len(kinds) == 1:
        return kinds[0]
    message = (
        "a trial is scored by one of trial_service, trial_command, ask:=true, reward_topic or a "
        "robot's task"
    )
    if kinds:
        message += f", not by {' and '.join(kinds)}"
    raise BpeError(message)
