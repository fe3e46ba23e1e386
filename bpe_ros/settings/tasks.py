"""Settings of the tasks. Each task receives one of the combined `*TaskSettings` groups."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from bpe_ros.core.errors import BpeError
from bpe_ros.settings.group import FilePath, RosName, SettingsGroup
from bpe_ros.settings.scene import ObjectSettings, UrdfLocation
from bpe_ros.settings.tuning import TuningSettings

FREE = "free"
FASTEST = "fastest"
MAX_OBJECT_COUNT = 200


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Coordinate = Annotated[float, Field(ge=-10, le=10)]
Limit = PositiveFloat | Annotated[list[PositiveFloat], Field(min_length=1)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
NameList = Annotated[list[str], BeforeValidator(_wrap_in_list)]
Numbers = float | list[float] | list[list[float]]
Duration = Annotated[float, Field(ge=0.05, le=600)]


class TaskSettings(SettingsGroup):
    """The task"""

    task: str = "pendulum"
    """`pendulum`, `arm`, `track`, a Gymnasium id, or your own as `module:attribute`."""
    policy: str | None = None
    """`mlp`, `linear`, `pd`, `swing_up`, `dmp`, `rhythm` or a `module:function`. The default suits
    the task."""
    hidden: int = Field(40, ge=1, le=10_000)
    """The number of hidden units of the `mlp` policy."""


class RobotTaskSettings(SettingsGroup):
    """Any task with a URDF"""

    joints: int | list[str] | None = None
    """The arm's number of joints (2 to 50, 10 by default), or the names to drive in your URDF."""
    randomise: float = Field(0.0, ge=0, le=0.9)
    """Domain randomisation: masses vary by up to this fraction, delay by 3 times it in periods."""
    model: FilePath | None = None
    """A directory made by `bpe fit`, or a run on a robot, whose fitted dynamics to simulate."""
    reward_topic: RosName | None = None
    """A `std_msgs/Float64` topic whose sum over an episode is its return on the robot."""


class PendulumParameters(SettingsGroup):
    """The pendulum"""

    mass: float = Field(1.0, gt=0, le=1000)
    """The pendulum's mass, kg."""
    length: float = Field(1.0, gt=0, le=100)
    """The pendulum's length, m."""
    plain_network: bool = False
    """Give the pendulum the paper's network: raw observations, and a search from N(0, 1)."""


class ArmParameters(SettingsGroup):
    """The arm"""

    via_point: tuple[Coordinate, Coordinate] = (0.54, 0.44)
    """Where the tip of the 1 m arm should be after 0.3 s: `[x, y]` in metres."""
    end_cost: bool = True
    """Penalise a motion that does not end at rest at the goal. The paper's cost does not."""
    link_error: float = Field(0.0, ge=0, le=0.5)
    """Each link's length differs from its nominal value by up to this fraction."""
    joint_offset: float = Field(0.0, ge=0, le=0.5)
    """Each joint's true angle differs from its reading by up to this many radians."""
    error_seed: int = Field(0, ge=0, lt=2**63)
    """The seed of the link errors and joint offsets: another seed is another arm."""
    payload: float = Field(0.0, ge=0, le=5)
    """A mass at the tip that the tracking controller's model lacks, kg. The arm weighs 2 kg."""
    cost_noise: float = Field(0.0, ge=0, le=1)
    """The standard deviation of noise on a simulated episode's cost, as a fraction of that cost."""


class CustomRobotSettings(SettingsGroup):
    """Your own robot"""

    urdf: UrdfLocation | None = None
    """The robot's URDF or xacro file: a path, or `package://NAME/PATH`."""
    xacro_args: dict[str, str] = Field(default_factory=dict)
    """Arguments for the xacro file, as a mapping."""
    passive: list[str] = Field(default_factory=list)
    """Joints that are simulated and observed, but not driven. In arrays they come last."""
    interface: str = "effort"
    """What a feedback policy commands: `effort`, `velocity` or `position`. A `dmp` ignores it."""
    home: list[float] | dict[str, float] | None = None
    """Where episodes start, in order or by joint name. The default is 0, or else mid-range."""
    goal: list[float] | Literal["free"] | dict[str, float | Literal["free"]] | None = None
    """The target configuration, in order or by joint name: `home` by default. A joint that is
    `free` may be at any angle. With `goal: free`, a `dmp` learns where it ends."""
    trajectory: FilePath | None = None
    """The motion to follow: a JointTrajectory YAML, a CSV or a bag; with `tool`, also a path."""
    tool: str | None = None
    """The link that follows a Cartesian `trajectory`, and whose position error is reported."""
    corridor: float = Field(0.02, ge=1e-4, le=10)
    """With `trajectory` and your own reward: how far the tool may leave that trajectory, m."""
    duration: Duration | tuple[Duration, Duration] | Literal["fastest"] | None = 2.0
    """Seconds in an episode, or `[shortest, longest]` for a `dmp` to learn its duration. A
    `trajectory` keeps its own timing, unless this is set to a number or to `fastest`."""
    rate: float = Field(100.0, ge=1, le=2000)
    """The control rate, Hz."""
    reach: float = Field(0.5, gt=0, le=100)
    """How far past `goal` a network's positions can go, rad. Motions explore by a fifth of it."""
    max_speed: Limit | None = None
    """A speed limit below the URDF's, or for a missing one: one number, or one a driven joint."""
    max_effort: Limit | None = None
    """The same for effort."""
    max_acceleration: Annotated[Limit | Path, Field(union_mode="left_to_right")] | None = None
    """The same for acceleration, or a MoveIt `joint_limits.yaml`, whose other limits count too."""
    max_jerk: Limit | None = None
    """The same for jerk. It applies to motions, and to position and velocity commands."""
    gravity: float = Field(9.81, ge=0, le=100)
    """Gravity, m/s². Give 0 for a robot whose drives compensate for it."""
    params: dict[Identifier, Numbers] = Field(default_factory=dict)
    """Your own numbers, for `episode.params`. `params.target:=[0.4,0.1]` changes one."""
    success: str | None = Field(None, pattern=r"^.+:[\w.]+$")
    """A `module:function` that tells whether an episode did the job. A swing-up has a default."""
    policy_parameters: dict[Identifier, tuple[float, float]] = Field(default_factory=dict)
    """For your own policy function: the arguments to learn, and their ranges: `{kp: [1, 100]}`."""

    @model_validator(mode="before")
    @classmethod
    def _select_default_duration(cls, raw_values: Any) -> Any:
        """With a `trajectory`, an unset `duration` is None, so it is not stored as a number."""
        if not isinstance(raw_values, dict) or raw_values.get("duration") is not None:
            return raw_values
        if raw_values.get("trajectory"):
            return raw_values | {"duration": None}
        return {name: value for name, value in raw_values.items() if name != "duration"}

    def get_max_duration(self) -> float:
        """Return the seconds in an episode of a task that follows no `trajectory`."""
        if self.duration == FASTEST and self.trajectory is None:
            raise BpeError("duration: fastest needs the setting trajectory, the path to retime")
        if self.duration is None or isinstance(self.duration, str):
            raise BpeError("trajectory would have no effect on this task; use task: track")
        return max(self.duration) if isinstance(self.duration, tuple) else self.duration


class SceneSettings(SettingsGroup):
    """Its scene"""

    objects: dict[Identifier, ObjectSettings] = Field(
        default_factory=dict, max_length=MAX_OBJECT_COUNT
    )
    """Obstacles and free objects, by name: `{table: {box: [1, 1, 0.1], at: [0.5, 0, -0.05]}}`."""
    may_touch: dict[str, NameList] = Field(default_factory=dict)
    """Allowed collisions of an obstacle or link: `{table: [tool]}`. `robot` means every link."""
    min_clearance: float = Field(0.0, ge=0, le=10)
    """The distance in m that a motion keeps from obstacles, unless a link is closer at `home`."""
    floating: bool = False
    """The root link is not fixed, and starts standing on a floor."""


class PendulumTaskSettings(PendulumParameters, RobotTaskSettings, TaskSettings):
    """All settings of the pendulum task."""


class ArmTaskSettings(ArmParameters, RobotTaskSettings, TaskSettings):
    """All settings of the arm task."""


class CustomTaskSettings(SceneSettings, CustomRobotSettings, RobotTaskSettings, TaskSettings):
    """All settings of a user-defined task."""


class TuningTaskSettings(TuningSettings, ArmParameters, CustomTaskSettings):
    """All settings of a run that tunes node parameters."""

    @property
    def uses_robot_task(self) -> bool:
        """Whether a trial is an episode of a robot's task."""
        return self.task != TaskSettings().task


TASK_GROUPS = (
    TaskSettings,
    RobotTaskSettings,
    PendulumParameters,
    ArmParameters,
    CustomRobotSettings,
    SceneSettings,
    TuningSettings,
)
