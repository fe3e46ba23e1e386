"""Settings of the robot's hardware, and of the simulated robot that can replace it."""

from typing import Annotated, Literal

from pydantic import Field

from bpe_ros.settings.group import RosName, SettingsGroup
from bpe_ros.settings.scene import Coordinate

Timeout = Annotated[float, Field(ge=0.01, le=10)]
PayloadMass = Annotated[float, Field(ge=0, le=10_000)]


class HardwareSettings(SettingsGroup):
    """Hardware"""

    armed: bool = False
    """Let the robot move without a call to `arm`, until its first stop. No file can give this."""
    joint_states_topic: RosName = "/joint_states"
    """The topic on which the robot publishes `sensor_msgs/JointState`."""
    command_topic: RosName | None = None
    """The controller's topic. By default, that of the one active controller for these joints."""
    reset_service: RosName | None = None
    """A `std_srvs/Trigger` service to call before each episode, instead of the built-in homing."""
    pose_topics: dict[str, RosName] = Field(default_factory=dict)
    """For free objects and a floating root: their `PoseStamped` topics, if not `/NAME/pose`."""
    release_lead_time: Timeout | None = None
    """Seconds of notice that a gripper gets of a release: by default 1.25 `command_timeout`."""
    homing_speed: float = Field(0.5, gt=0, le=10)
    """The speed of the built-in homing, rad/s. A prismatic joint has a tenth of this, in m/s."""
    home_tolerance: float = Field(0.05, gt=0, le=1)
    """How near to home a joint must settle, rad. A prismatic joint has a tenth of this, in m."""
    may_fall: bool = False
    """Allow effort commands to a robot that gravity pulls down in a stop. No file can give this."""
    state_timeout: Timeout | None = None
    """Seconds without joint states that stop the robot: 0.15, or 3 control periods if longer."""
    command_timeout: Timeout | None = None
    """Seconds without a runner's heartbeat that stop the robot: 0.08, or 2.5 periods if longer."""
    use_sim_time: bool = False
    """Take the time from `/clock`, for a robot that is itself a simulator."""
    follow: RosName | None = None
    """For `bpe deploy`: a learner's topic, such as `/bpe/controller`, to take controllers from."""
    wait_for_targets: bool | None = None
    """For `bpe deploy LIBRARY`: take targets while running; the default unless given `params`."""


class PayloadSettings(SettingsGroup):
    """A point mass in kg, at `position` in m in the frame of `link`, which is the tool if None."""

    mass: PayloadMass
    link: str | None = None
    position: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)


class SimulatedRobotSettings(SettingsGroup):
    """The simulated robot"""

    sim_robot: bool = False
    """Start a simulated robot instead of using hardware, and give its topics private names."""
    sim_pace: float = Field(1.0, ge=0.01, le=100)
    """The simulated robot's real-time factor. At any other value than 1 it publishes a clock."""
    sim_mass: float = Field(1.0, ge=0.2, le=5)
    """A factor on every mass and inertia of the simulated robot."""
    sim_payload: PayloadMass | PayloadSettings = 0.0
    """A load that the URDF lacks: kg at the tool, or `{mass: 2, link: hand, position: [0, 0, 0.1]}`
    with the position in m in that link's frame."""
    sim_delay: float = Field(0.0, ge=0, le=1)
    """Seconds before a command acts on the simulated robot."""
    sim_position_noise: float = Field(0.0, ge=0, le=1)
    """The standard deviation of the noise on the simulated robot's positions."""
    sim_velocity_noise: float = Field(0.0, ge=0, le=10)
    """The standard deviation of the noise on the simulated robot's velocities."""
    sim_friction: float = Field(0.0, ge=0, le=2)
    """Dry friction beyond the URDF's, as a fraction of each drive's effort limit."""
    sim_velocity: Literal["measured", "zero", "none"] = "measured"
    """What the simulated robot publishes as its velocities."""
    sim_jitter: float = Field(0.0, ge=0, le=1)
    """The maximum random latency of each state and command of the simulated robot, in seconds."""
    sim_active: bool = True
    """Whether the simulated robot's controller is active at the start."""
    sim_manager: bool = True
    """Whether the simulated robot reports its controller's state, as a controller manager does."""
