"""`bpe export`: writes a controller in a format that can be used without bpe_ros."""

from pathlib import Path

from bpe_ros.app.trajectory_export import TRAJECTORY_FORMATTERS
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import write_atomically
from bpe_ros.hardware.deployment import load_checked_controller
from bpe_ros.policies.base import OpenLoopPolicy, Policy
from bpe_ros.policies.function import LEARNED_CONSTANTS_FILE
from bpe_ros.policies.function.policy import FunctionPolicy
from bpe_ros.policies.static import StaticFeedbackPolicy
from bpe_ros.policies.swing_up import SwingUpPolicy
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.file_names import PARAMETERS_FILE
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_task_settings
from bpe_ros.tasks import format_task_name
from bpe_ros.training.problem import Problem, create_problem

ONNX_SUFFIX = ".onnx"


def export_controller(
    run_path: Path, output_path: Path, overwrite: bool = False, trust_code: bool = False
) -> Path:
    """Write the run's controller in the format that the suffix of `output_path` names.

    Args:
        overwrite: whether an existing `output_path` may be replaced.
        trust_code: whether the run's `bpe_ros.Task` subclass may be executed.

    Returns:
        `output_path`.
    """
    run = RunDirectory(run_path)
    controller = load_controller(run_path)
    suffix = output_path.suffix.lower()
    _validate_format(controller, suffix, run_path)
    if run.is_protected_path(output_path):
        raise BpeError(f"{output_path} is part of the run; choose another name")
    if output_path.exists() and not overwrite:
        raise BpeError(f"{output_path} exists; choose another name, or add --overwrite")
    problem = None
    if controller.joints:  # a Gymnasium controller has no joints, and its export needs no problem
        problem = create_problem(load_task_settings(run, trust_code), load_user_code=False)
    controller = load_checked_controller(run, None if problem is None else problem.task.robot)
    if suffix == ONNX_SUFFIX:
        file_content = _serialize_onnx(controller, problem, format_task_name(run.load_settings()))
    else:
        assert problem is not None
        file_content = TRAJECTORY_FORMATTERS[suffix](controller, problem).encode()
    write_atomically(output_path, file_content)
    return output_path


def _validate_format(controller: Controller, suffix: str, run_path: Path) -> None:
    policy = controller.policy
    if not isinstance(policy, Policy):
        raise BpeError(f"{run_path} tuned parameters, and its {PARAMETERS_FILE} needs no export")
    controller_label = f"the controller in {run_path}"
    if isinstance(policy, FunctionPolicy):
        raise BpeError(
            f"{controller_label} is your function {policy.function_name}, which needs no export: "
            f"call it with the keyword arguments in {run_path / LEARNED_CONSTANTS_FILE}, or use "
            "bpe_ros.load_controller(path, trust_code=True)"
        )
    if isinstance(policy, OpenLoopPolicy):
        if suffix not in TRAJECTORY_FORMATTERS:
            raise BpeError(f"{controller_label} is a trajectory: export it as .yaml or .csv")
    elif not isinstance(policy, StaticFeedbackPolicy | SwingUpPolicy):
        raise BpeError(
            f"{controller_label} cannot be exported, because its policy is {policy.kind}"
        )
    elif suffix != ONNX_SUFFIX:
        raise BpeError(f"{controller_label} is a feedback policy: export it as {ONNX_SUFFIX}")


def _serialize_onnx(controller: Controller, problem: Problem | None, task_name: str) -> bytes:
    from bpe_ros.app import onnx_metadata, onnx_network, onnx_tracker  # onnx is slow to import

    if isinstance(controller.policy, SwingUpPolicy):
        assert problem is not None
        metadata = onnx_metadata.create_tracker_metadata(problem.robot_task, task_name)
        law = controller.policy.create_law(controller.members[None])  # a batch of one
        return onnx_tracker.serialize_tracker(law, metadata)
    weights = controller.weights
    if problem is None:
        metadata = onnx_metadata.create_environment_metadata(task_name)
    else:
        task = problem.robot_task
        observation = problem.attach_inputs(controller.solution).policy.observation
        input_labels = observation.format_labels(task.signal_sources, len(weights.center))
        metadata = onnx_metadata.create_robot_metadata(task, task_name, input_labels)
    return onnx_network.serialize_network(weights, metadata)
