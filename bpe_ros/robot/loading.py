"""Loads a robot, its limits and its scene from the settings of a user-defined task."""

from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.configurations import resolve_home, to_joint_array
from bpe_ros.robot.joint_bounds import apply_joint_bounds, collect_mimic_bounds
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.limits_file import read_limits_file
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.scene_object import load_scene_object
from bpe_ros.robot.spec import CommandProperties, RobotSpec, compute_substep_count
from bpe_ros.robot.urdf.reader import read_urdf
from bpe_ros.robot.urdf.validation import validate_urdf
from bpe_ros.settings.tasks import CustomTaskSettings

MAX_JOINT_COUNT = 50

# The setting that tightens each field of `JointLimits`.
LIMIT_SETTING_NAMES = {
    "speed": "max_speed",
    "effort": "max_effort",
    "acceleration": "max_acceleration",
    "jerk": "max_jerk",
}


def load_robot_spec[Interface: CommandProperties](
    settings: CustomTaskSettings, command_interface: Interface
) -> RobotSpec[Interface]:
    """Return the robot that `settings` describe, for commands through `command_interface`."""
    model = load_robot_model(settings)
    home = resolve_home(settings.home, model.limits)
    control_period = 1 / settings.rate
    return RobotSpec(
        model=model,
        scene=load_scene(model, home, settings),
        home=home,
        command_interface=command_interface,
        control_period=control_period,
        gravity=settings.gravity,
        substep_count=compute_substep_count(control_period, settings.floating),
        tool=settings.tool,
    )


def parse_robot_model(settings: CustomTaskSettings) -> RobotModel:
    """Return the model with the URDF's limits, before any validation of its links and limits."""
    if settings.urdf is None:
        raise BpeError("a custom task needs the setting urdf, the file that describes the robot")
    if isinstance(settings.joints, int):
        raise BpeError("joints must list the names of the joints to drive, as in [shoulder, elbow]")
    urdf = read_urdf(settings.urdf, settings.xacro_args)
    return RobotModel(urdf, settings.joints, settings.passive)


def load_robot_model(settings: CustomTaskSettings) -> RobotModel:
    """Return the validated model, with the limits of the URDF and of the `max_*` settings."""
    model = parse_robot_model(settings)
    if model.joint_count > MAX_JOINT_COUNT:
        raise BpeError(f"a task has {MAX_JOINT_COUNT} joints at most, not {model.joint_count}")
    uses_visuals = model.has_collision_shapes or bool(settings.objects) or settings.floating
    validate_urdf(model.urdf, model.couplings.keys(), uses_visuals)
    _validate_kinematic_tree(model, settings.floating)

    limits = _apply_mimic_bounds(model)
    if isinstance(settings.max_acceleration, Path):
        limits = _apply_limits_file(model, limits, settings.max_acceleration)
    limits = _tighten_driven_limits(limits, _read_limit_settings(settings, model))
    limits.validate_completeness(model.driven_count)
    return model.with_limits(limits)


def find_unused_limit_settings(settings: CustomTaskSettings, model: RobotModel) -> frozenset[str]:
    """Return the names of the `max_*` settings that tighten none of the URDF's limits."""
    urdf_limits = _apply_mimic_bounds(model).select_first_joints(model.driven_count)
    return frozenset(
        LIMIT_SETTING_NAMES[field_name]
        for field_name, bounds in _read_limit_settings(settings, model).items()
        if (bounds >= getattr(urdf_limits, field_name)).all()
    )


def load_scene(model: RobotModel, home: Array, settings: CustomTaskSettings) -> Scene:
    """Return the scene that `objects`, `may_touch`, `min_clearance` and `floating` describe."""
    objects = {
        name: load_scene_object(object_settings)
        for name, object_settings in settings.objects.items()
    }
    scene = Scene(
        model,
        home,
        objects,
        allowed_collisions=settings.may_touch,
        is_floating=settings.floating,
        min_clearance=settings.min_clearance,
    )
    if scene.min_clearance and not scene.obstacle_names:
        raise BpeError("min_clearance would have no effect, because objects has no obstacle")
    return scene


def validate_limit_support(settings: CustomTaskSettings, interface: CommandProperties) -> None:
    """Raise `BpeError` for a limit in `settings` that commands through `interface` cannot keep."""
    if settings.max_jerk is not None and not interface.has_servo:
        raise BpeError(
            "max_jerk cannot limit effort commands; remove it, or set interface: position, "
            "interface: velocity or policy: dmp"
        )
    if settings.min_clearance and interface.is_streamed:
        raise BpeError(
            "min_clearance needs a motion that is planned in advance; set policy: dmp, or remove "
            "it and penalize a small episode.clearance in the reward"
        )


def _validate_kinematic_tree(model: RobotModel, is_floating: bool) -> None:
    """Reject links and joints that the model would position incorrectly."""
    for name in model.links:
        if name != model.root_link and name not in model.parent_joints:
            raise BpeError(f"no joint of the URDF attaches the link {name}")
    for joint in model.parent_joints.values():
        is_floating_base = joint.kind == "floating" and joint.parent == model.root_link
        if joint.is_movable or joint.kind == "fixed" or (is_floating_base and is_floating):
            continue
        if is_floating_base:
            advice = "make it fixed, or set floating: true"
        else:
            advice = "make it fixed, or replace it with revolute and prismatic joints"
        raise BpeError(f"joint {joint.name} is {joint.kind}, which is not simulated; {advice}")
    for joint in model.find_supporting_joints():
        is_locked = joint.is_movable and joint.mimic is None and joint.name not in model.joint_names
        if is_locked and not joint.lower_stop <= 0 <= joint.upper_stop:
            raise BpeError(
                f"joint {joint.name} is not in joints, so it would stay at 0, outside its range of "
                f"{joint.lower_stop:.3g} to {joint.upper_stop:.3g}; add it to joints, or make it "
                "fixed in the URDF"
            )


def _apply_mimic_bounds(model: RobotModel) -> JointLimits:
    return apply_joint_bounds(model, model.urdf_limits, collect_mimic_bounds(model), "the URDF")


def _apply_limits_file(model: RobotModel, limits: JointLimits, path: Path) -> JointLimits:
    limits_file = read_limits_file(path, [joint.name for joint in model.parent_joints.values()])
    limits = apply_joint_bounds(model, limits, limits_file.joint_bounds, str(path))
    driven_limits = limits.select_first_joints(model.driven_count)
    for name, acceleration in zip(driven_limits.names, driven_limits.acceleration, strict=True):
        if acceleration == np.inf:
            raise BpeError(f"{path} has no enabled acceleration limit for {name}")
    scaled_bounds = {
        field_name: factor * getattr(driven_limits, field_name)
        for field_name, factor in limits_file.scaling_factors.items()
    }
    return _tighten_driven_limits(limits, scaled_bounds)


def _read_limit_settings(settings: CustomTaskSettings, model: RobotModel) -> dict[str, Array]:
    """Return the (driven,) values of each numeric `max_*` setting, by field of `JointLimits`."""
    driven_bounds = {}
    for field_name, setting_name in LIMIT_SETTING_NAMES.items():
        setting_value = getattr(settings, setting_name)
        if setting_value is None or isinstance(setting_value, Path):
            continue
        if isinstance(setting_value, list):
            bounds = setting_value
        else:
            bounds = [setting_value] * model.driven_count
        driven_bounds[field_name] = to_joint_array(setting_name, bounds, model.driven_joint_names)
    return driven_bounds


def _tighten_driven_limits(limits: JointLimits, driven_bounds: dict[str, Array]) -> JointLimits:
    """Apply (driven,) bounds by field name, and leave the passive joints' limits unchanged."""
    padded_bounds = {
        field_name: np.append(bounds, np.full(len(limits.names) - len(bounds), np.nan))
        for field_name, bounds in driven_bounds.items()
    }
    return limits.tighten_bounds(**padded_bounds)
