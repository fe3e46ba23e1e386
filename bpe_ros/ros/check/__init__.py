"""`bpe check`: tests a task and the robot's topics without moving anything.

Only the checks that need ROS import rclpy.
"""

from collections.abc import Iterator

from bpe_ros.core.errors import BpeError
from bpe_ros.hardware.preflight import require_robot_task
from bpe_ros.ros.check.findings import Finding, Severity, Subject
from bpe_ros.ros.check.task_checks import check_task
from bpe_ros.ros.environment import require_ros, set_default_discovery_range
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from bpe_ros.training.problem import create_problem
from bpe_ros.tuning.task import TuningTask


def run_check(settings: Settings) -> int:
    """Print each finding immediately. Return the exit code, which is 1 after any error."""
    has_error = False
    for finding in generate_findings(settings):
        print(finding, flush=True)
        if finding.severity is Severity.ERROR:
            has_error = True
    return 1 if has_error else 0


def generate_findings(settings: Settings) -> Iterator[Finding]:
    """Run the checks that apply to `settings`. A `BpeError` becomes the last finding."""
    try:
        yield from _run_checks(settings)
    except BpeError as error:
        yield Finding(Severity.ERROR, Subject.SETTINGS, str(error))


def _run_checks(settings: Settings) -> Iterator[Finding]:
    if settings.tune:
        tuning_task = create_task(settings)
        assert isinstance(tuning_task, TuningTask)
        yield from _check_tuned_parameters(tuning_task)
        if not tuning_task.uses_robot_task:
            return
        settings = settings.without_tuning()
    problem = create_problem(settings)
    yield from check_task(problem, settings)

    if not _has_robot_settings(settings):
        if problem.task.robot is not None:
            message = "add backend:=robot to check the robot's topics too"
            yield Finding(Severity.NOTE, Subject.ROBOT_SKIPPED, message)
        return
    robot_task = require_robot_task(problem.task, settings)
    if settings.sim_robot:
        message = "sim_robot is on, so there is no robot whose topics to check"
        yield Finding(Severity.NOTE, Subject.ROBOT_SKIPPED, message)
        return
    require_ros()
    set_default_discovery_range()
    from bpe_ros.ros.check.robot_checks import check_robot

    yield from check_robot(robot_task, settings)


def _has_robot_settings(settings: Settings) -> bool:
    """Return whether `settings` select the backend `robot`, or name a topic of a robot."""
    has_state_topic = "joint_states_topic" in settings.get_nondefault_names()
    return settings.is_on_robot or settings.command_topic is not None or has_state_topic


def _check_tuned_parameters(task: TuningTask) -> Iterator[Finding]:
    require_ros()
    set_default_discovery_range()
    from bpe_ros.ros.tuning.parameter_client import discover_parameters

    for parameter in discover_parameters(task).ranges:
        message = (
            f"{parameter.label} is {parameter.original}, "
            f"and its range is {parameter.lower:g} to {parameter.upper:g}"
        )
        if parameter.log_offset is not None:
            message += ", on a log scale"
        yield Finding(Severity.OK, Subject.TUNED_PARAMETER, message)
