"""The sources of a trial's score."""

from bpe_ros.core.registry import Registry
from bpe_ros.ros.tuning.score_sources.base import ScoreSource
from bpe_ros.tuning.task import ScoreSourceKind

SCORE_SOURCES: Registry[type[ScoreSource]] = Registry(
    {
        ScoreSourceKind.SERVICE: f"{__name__}.service:ServiceScoreSource",
        ScoreSourceKind.COMMAND: f"{__name__}.command:CommandScoreSource",
        ScoreSourceKind.USER: f"{__name__}.user:UserScoreSource",
        ScoreSourceKind.TOPIC: f"{__name__}.topic:TopicScoreSource",
        ScoreSourceKind.ROBOT_TASK: f"{__name__}.robot_task:RobotTaskScoreSource",
    }
)
"""The score source class for each `TuningTask.score_source_kind`."""
