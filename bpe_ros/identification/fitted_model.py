"""A robot's fitted dynamics, and the file `model.npz` that stores them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bpe_ros.commands import get_command_interface
from bpe_ros.commands.base import CommandedRobot, CommandInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.posterior import DynamicsPosterior

MODEL_FILE_NAME = "model.npz"

# The keys of `model.npz`, which are part of the run format. `DynamicsPosterior` defines the
# prefixes `best` and `draws`, and `DynamicsParameters` the keys that follow each prefix.
URDF_KEY = "urdf"
JOINT_NAMES_KEY = "joints"
DRIVEN_COUNT_KEY = "driven"
INTERFACE_KEY = "interface"
GRAVITY_KEY = "gravity"
EFFORT_LIMIT_KEY = "effort"
CONTROLLER_DYNAMICS_PREFIX = "controller"
URDF_DYNAMICS_PREFIX = "exported"
EFFORT_INFORMATION_KEY = "information"


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A posterior, and the robot, command interface and gravity that it was fitted for.

    Attributes:
        gravity: the gravitational acceleration, in m/s².
        controller_dynamics: the dynamics model of a simulated trajectory controller, or None if the
            controller uses the URDF's dynamics.
        urdf_dynamics: the dynamics in `fitted.urdf`, or None if they equal the posterior's mode.
        effort_information: the Fisher information of measured efforts about the parameter vector
            of the regressor, or None if no effort was measured.
    """

    robot_model: RobotModel
    command_interface: CommandInterface
    gravity: float
    posterior: DynamicsPosterior
    controller_dynamics: DynamicsParameters | None = None
    urdf_dynamics: DynamicsParameters | None = None
    effort_information: Array | None = None

    def save(self, directory: Path) -> None:
        """Write `model.npz` into `directory`."""
        arrays: dict[str, Any] = {
            URDF_KEY: self.robot_model.urdf,
            JOINT_NAMES_KEY: self.robot_model.joint_names,
            DRIVEN_COUNT_KEY: self.robot_model.driven_count,
            INTERFACE_KEY: self.command_interface.name,
            GRAVITY_KEY: self.gravity,
            EFFORT_LIMIT_KEY: self.robot_model.limits.effort,
        }
        arrays |= self.posterior.to_stored_arrays()
        if self.controller_dynamics is not None:
            arrays |= self.controller_dynamics.to_stored_arrays(CONTROLLER_DYNAMICS_PREFIX)
        if self.urdf_dynamics is not None:
            arrays |= self.urdf_dynamics.to_stored_arrays(URDF_DYNAMICS_PREFIX)
        if self.effort_information is not None:
            arrays[EFFORT_INFORMATION_KEY] = self.effort_information
        save_arrays(directory / MODEL_FILE_NAME, arrays)


def create_fitted_model(
    robot: CommandedRobot,
    posterior: DynamicsPosterior,
    urdf_dynamics: DynamicsParameters | None = None,
) -> FittedModel:
    """Return the model of a `posterior` that was fitted by simulating `robot`."""
    controller_dynamics = None
    if robot.command_interface.uses_computed_torque:
        controller_dynamics = robot.nominal_dynamics
    return FittedModel(
        robot_model=robot.model,
        command_interface=robot.command_interface,
        gravity=robot.gravity,
        posterior=posterior,
        controller_dynamics=controller_dynamics,
        urdf_dynamics=urdf_dynamics,
    )


def resolve_model_file(path: str | os.PathLike[str]) -> Path:
    """Return the model file that `path` is or contains, or raise `BpeError` if it is missing."""
    expanded_path = Path(path).expanduser()
    if not expanded_path.exists():
        raise BpeError(f"{expanded_path} does not exist")
    if expanded_path.is_file():
        return expanded_path
    return expanded_path / MODEL_FILE_NAME


def load_fitted_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read `model.npz`, given the `path` of the file or of its directory."""
    arrays = load_arrays(resolve_model_file(path))
    try:
        return FittedModel(
            robot_model=_read_robot_model(arrays),
            command_interface=get_command_interface(str(arrays[INTERFACE_KEY])),
            gravity=float(arrays[GRAVITY_KEY]),
            posterior=DynamicsPosterior.from_stored_arrays(arrays),
            controller_dynamics=_read_optional_dynamics(arrays, CONTROLLER_DYNAMICS_PREFIX),
            urdf_dynamics=_read_optional_dynamics(arrays, URDF_DYNAMICS_PREFIX),
            effort_information=arrays.get(EFFORT_INFORMATION_KEY),
        )
    except KeyError:
        raise BpeError(f"{path} is not a model that `bpe fit` has written") from None


def _read_robot_model(arrays: Mapping[str, Any]) -> RobotModel:
    joint_names = arrays[JOINT_NAMES_KEY].tolist()
    driven_count = int(arrays[DRIVEN_COUNT_KEY])
    model = RobotModel(
        str(arrays[URDF_KEY]),
        driven_joints=joint_names[:driven_count],
        passive_joints=joint_names[driven_count:],
    )
    return model.with_limits(model.limits.tighten_bounds(effort=arrays[EFFORT_LIMIT_KEY]))


def _read_optional_dynamics(arrays: Mapping[str, Any], prefix: str) -> DynamicsParameters | None:
    if any(key.startswith(f"{prefix}.") for key in arrays):
        return DynamicsParameters.from_stored_arrays(arrays, prefix)
    return None
