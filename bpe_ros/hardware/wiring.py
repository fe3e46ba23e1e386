"""The topic names, service names and timeouts that all nodes of a robot share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from bpe_ros.commands.base import CommandedRobot, CommandInterface
from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.signals.base import SignalSource, format_topic_name


@dataclass(frozen=True)
class WiringConfig:
    """The defaults of the timeout settings, and the values that derive from settings.

    Attributes:
        min_state_timeout_s: the lower bound on the default `state_timeout`.
        state_timeout_periods: the default `state_timeout`, in control periods.
        min_command_timeout_s: the lower bound on the default `command_timeout`.
        command_timeout_periods: the default `command_timeout`, in control periods.
        release_lead_factor: the default ratio of `release_lead_time` to `command_timeout`. It
            exceeds 1, so that any delay that makes a release late is a fault.
        max_heartbeat_period_s: the upper bound on the heartbeat period.
        heartbeats_per_timeout: the minimum number of heartbeats within `command_timeout`.
        servo_error_factor: the ratio of `Wiring.max_servo_error` to `home_tolerance`.
    """

    min_state_timeout_s: float = 0.15
    state_timeout_periods: float = 3.0
    min_command_timeout_s: float = 0.08
    command_timeout_periods: float = 2.5
    release_lead_factor: float = 1.25
    max_heartbeat_period_s: float = 0.02
    heartbeats_per_timeout: int = 4
    servo_error_factor: float = 4.0


DEFAULT_WIRING_CONFIG = WiringConfig()


@dataclass(frozen=True)
class Wiring:
    """The topics, services and timeouts of a robot. Times are in seconds.

    Attributes:
        command_topic: the controller's topic. It is only a default unless `is_command_topic_fixed`.
        simulator_namespace: the namespace of the simulated robot's fault injection.
        clock_topic: the topic of the simulated clock, or None if the robot runs in real time.
        signal_topics: the topic of each buffered signal source, by source name.
        release_topics: the release topic of each held object, by object name.
        home_tolerance: the distance, in rad, within which a joint is at its set point or at rest.
    """

    command_interface: CommandInterface
    state_topic: str
    command_topic: str
    diagnostics_topic: str
    simulator_namespace: str
    clock_topic: str | None
    reset_service: str | None
    signal_topics: Mapping[str, str]
    release_topics: Mapping[str, str]
    is_command_topic_fixed: bool
    state_timeout: float
    command_timeout: float
    home_tolerance: float
    release_lead_time: float
    config: WiringConfig = DEFAULT_WIRING_CONFIG

    @property
    def max_servo_error(self) -> float:
        """The largest steady-state error, in rad, that is attributed to gravity or friction."""
        return self.config.servo_error_factor * self.home_tolerance

    @property
    def heartbeat_period(self) -> float:
        """The time between two requests of a client, and between two statuses of the monitor."""
        required_period = self.command_timeout / self.config.heartbeats_per_timeout
        return min(self.config.max_heartbeat_period_s, required_period)

    def map_names(self, convert_name: Callable[[str], str]) -> Self:
        """Return a copy with `convert_name` applied to every topic, service and namespace."""
        return replace(
            self,
            state_topic=convert_name(self.state_topic),
            command_topic=convert_name(self.command_topic),
            diagnostics_topic=convert_name(self.diagnostics_topic),
            simulator_namespace=convert_name(self.simulator_namespace),
            clock_topic=convert_name(self.clock_topic) if self.clock_topic else None,
            reset_service=convert_name(self.reset_service) if self.reset_service else None,
            signal_topics={key: convert_name(name) for key, name in self.signal_topics.items()},
            release_topics={key: convert_name(name) for key, name in self.release_topics.items()},
        )


def create_wiring(
    robot: CommandedRobot,
    signal_sources: Sequence[SignalSource],
    settings: Settings,
    config: WiringConfig = DEFAULT_WIRING_CONFIG,
) -> Wiring:
    """Return the wiring. With `sim_robot`, names are private, so no command reaches hardware."""
    period = robot.control_period
    default_state_timeout = max(config.min_state_timeout_s, config.state_timeout_periods * period)
    default_command_timeout = max(
        config.min_command_timeout_s, config.command_timeout_periods * period
    )
    command_timeout = settings.command_timeout or default_command_timeout
    default_release_lead_time = config.release_lead_factor * command_timeout
    uses_clock = settings.use_sim_time or (settings.sim_robot and settings.sim_pace != 1)
    reset_service = settings.reset_service
    if not reset_service and settings.sim_robot and robot.scene.free_body_names:
        reset_service = "/reset"
    wiring = Wiring(
        command_interface=robot.command_interface,
        state_topic=settings.joint_states_topic,
        command_topic=settings.command_topic or robot.command_interface.default_topic,
        diagnostics_topic="/diagnostics",
        simulator_namespace="/sim_robot",
        clock_topic="/clock" if uses_clock else None,
        reset_service=reset_service,
        signal_topics=_select_signal_topics(signal_sources, settings.pose_topics),
        release_topics={
            name: format_topic_name(name, "release") for name in robot.scene.release_times
        },
        is_command_topic_fixed=bool(settings.command_topic or settings.sim_robot),
        state_timeout=settings.state_timeout or default_state_timeout,
        command_timeout=command_timeout,
        home_tolerance=settings.home_tolerance,
        release_lead_time=settings.release_lead_time or default_release_lead_time,
        config=config,
    )
    if settings.sim_robot:
        return wiring.map_names(lambda name: _format_private_name(settings.pair, name))
    return wiring


def _select_signal_topics(
    sources: Sequence[SignalSource], overrides: Mapping[str, str]
) -> dict[str, str]:
    topics = {source.name: source.default_topic for source in sources if source.is_buffered}
    for name in overrides:
        if name not in topics:
            raise BpeError(f"pose_topics names {name}, which is not a free object or floating root")
    return topics | dict(overrides)


def _format_private_name(pair: str | None, name: str) -> str:
    parts = [pair, "sim", name.lstrip("/")]
    return "/".join(part for part in parts if part)
