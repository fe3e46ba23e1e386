"""Lists the nodes that a robot needs, and validates a stored controller for deployment."""

from typing import Any

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.preflight import load_robot_task, require_robot_task, validate_object_reset
from bpe_ros.library.interpolation import load_interpolator
from bpe_ros.settings import Settings
from bpe_ros.settings.tasks import TuningTaskSettings
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.validation import check_motion, validate_controller


def load_robot_problem(settings: Settings) -> Problem:
    """Return the task of `load_robot_task`, together with its policy and its dynamics."""
    problem = create_problem(settings.without_tuning(), load_user_code=False)
    require_robot_task(problem.task, settings)
    return problem


def list_robot_nodes(settings: Settings, is_learning: bool = False) -> list[str]:
    """Return the nodes that a robot needs besides the runner or the controller node.

    Raises:
        BpeError: if the robot cannot run the task.
    """
    if settings.tune and not settings.get_group(TuningTaskSettings).uses_robot_task:
        return ["keeper"]
    task = load_robot_task(settings)
    if is_learning:
        validate_object_reset(task, settings)
    node_names = ["guard"]
    if settings.tune:
        create_trial_solution(load_robot_problem(settings), settings)  # validates its motion
        node_names.append("keeper")
    if settings.sim_robot:
        node_names.append("sim_robot")
    return node_names


def create_trial_solution(problem: Problem, settings: Settings) -> Solution[Any]:
    """Return the solution that runs during parameter tuning: `init_from`, or the initial policy."""
    factory = OptimizerFactory(settings.without_tuning().replace(algorithm=None))
    setup = factory.create_setup(problem, problem.task.default_budget)
    solution = Solution(setup.problem.policy, members=setup.optimizer.mean[None])
    _validate_motion(problem.robot_task.robot, solution, "the motion")
    return solution


def load_deployable_solution(problem: Problem, settings: Settings) -> Solution[Any]:
    """Return the controller of the run or library in `run_dir`, with the inputs of `problem`.

    Raises:
        BpeError: if the controller does not match the task, violates a limit, or failed scoring.
    """
    run = RunDirectory(settings.run_dir or "")
    source = _describe_source(run)
    is_library = run.library_path.exists()
    if is_library:
        interpolator = load_interpolator(run.path)
        controller = interpolator(**{name: settings.params[name] for name in interpolator.ranges})
    else:
        controller = load_controller(run.path)
    validate_controller(controller, problem, source)
    has_other_joints = controller.joints not in ((), problem.task.joint_names)
    if has_other_joints or controller.policy.get_traits() != problem.policy.get_traits():
        raise BpeError(
            f"{source} does not match these settings: its URDF, joints, limits or policy differ"
        )
    _validate_motion(problem.robot_task.robot, controller.solution, source)
    if not is_library:
        _validate_outcome(run)
    return problem.attach_inputs(controller.solution)


def load_checked_controller(run: RunDirectory, robot: CommandedRobot | None) -> Controller:
    """Return a run's controller, or raise `BpeError` if it is known to violate a limit or fail."""
    controller = load_controller(run.path)
    if robot is not None:
        _validate_motion(robot, controller.solution, _describe_source(run))
    _validate_outcome(run)
    return controller


def _describe_source(run: RunDirectory) -> str:
    return f"the controller in {run.path}"


def _validate_motion(robot: CommandedRobot, solution: Solution[Any], source: str) -> None:
    fault = check_motion(robot, solution)
    if fault is not None:
        raise BpeError(f"{source} cannot be deployed: {fault}")


def _validate_outcome(run: RunDirectory) -> None:
    fault = run.load_outcome().check_controller()
    if fault is None:
        return
    if fault.code is FaultCode.SUCCESS_RATE_UNKNOWN:
        raise BpeError(f"{_describe_source(run)} is unfinished: {fault} with resume:=true")
    raise BpeError(
        f"{_describe_source(run)} failed when it was last scored: {fault}; "
        "correct the cause and learn again, or continue learning with resume:=true"
    )
