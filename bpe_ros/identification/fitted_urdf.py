"""Writes fitted dynamics into a URDF."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.dynamics import (
    TENSOR_COLUMNS,
    TENSOR_ROWS,
    DynamicsParameters,
    combine_inertials,
    get_inertia_tensor,
    scale_inertial,
)
from bpe_ros.robot.model import RobotModel

HEADER_COMMENT = " Masses, inertias, damping and friction were fitted by bpe_ros. "
INERTIA_ATTRIBUTES = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")

# The candidate factors on the original mass of a locked link, in order of preference.
LOCKED_LINK_MASS_FRACTIONS = (1.0, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5, 1e-9)


def format_fitted_urdf(model: RobotModel, dynamics: DynamicsParameters) -> str:
    """Return the URDF of `model` with the inertials, damping and friction of `dynamics`.

    Links that are fixed to one another form one body, whose root link gets the whole mass. A link
    below a movable joint that `model` locks keeps a mass, so that other programs can still simulate
    that joint.
    """
    root = ElementTree.fromstring(model.urdf)
    root.insert(0, ElementTree.Comment(HEADER_COMMENT))
    _replace_link_inertials(root, model, dynamics)
    _replace_joint_dynamics(root, model, dynamics)
    ElementTree.indent(root)
    return f'<?xml version="1.0"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _replace_link_inertials(root: Element, model: RobotModel, dynamics: DynamicsParameters) -> None:
    inertials_by_link: dict[str, Array] = {}
    for body_index, inertial in enumerate(dynamics.inertial, start=1):
        inertials_by_link |= _distribute_inertial(model, body_index, inertial)
    for link in root.findall("link"):
        name = link.get("name", "")
        attachment = model.tree.link_attachments.get(name)
        if attachment is None or attachment.body_index == 0:  # body 0 is the base
            continue
        _remove_children(link, "inertial")
        if name in inertials_by_link:
            _append_inertial(link, inertials_by_link[name], attachment.transform)


def _replace_joint_dynamics(root: Element, model: RobotModel, dynamics: DynamicsParameters) -> None:
    for joint in root.findall("joint"):
        name = joint.get("name", "")
        # A mimic joint gets no new element, since its leader's friction includes its friction.
        if name in model.couplings:  # every joint of the model, and every mimic joint
            _remove_children(joint, "dynamics")
        if name in model.joint_names:
            joint_index = model.joint_names.index(name)
            damping = _format_numbers(dynamics.damping[joint_index])
            friction = _format_numbers(dynamics.friction[joint_index])
            SubElement(joint, "dynamics", damping=damping, friction=friction)


def _distribute_inertial(model: RobotModel, body_index: int, inertial: Array) -> dict[str, Array]:
    """Return valid inertials, by link and in the body's frame, whose sum is `inertial`."""
    tree = model.tree
    main_link = tree.joints[body_index - 1].child
    locked_inertials: dict[str, Array] = {}
    for name, joint in model.parent_joints.items():
        is_in_body = tree.link_attachments[name].body_index == body_index
        is_locked = joint.is_movable or joint.parent in locked_inertials
        if is_in_body and is_locked and name != main_link:
            locked_inertials[name] = tree.compute_link_inertial(name)

    for fraction in LOCKED_LINK_MASS_FRACTIONS:
        scaled_inertials = {
            name: scale_inertial(link_inertial, fraction)
            for name, link_inertial in locked_inertials.items()
        }
        negated_inertials = [
            scale_inertial(link_inertial, -1) for link_inertial in scaled_inertials.values()
        ]
        remainder = combine_inertials([inertial, *negated_inertials])
        if _is_physically_consistent(remainder):
            return scaled_inertials | {main_link: remainder}
    return {main_link: inertial}


def _is_physically_consistent(inertial: Array) -> bool:
    """Return whether the mass is positive and the moments satisfy the triangle inequality."""
    mass = inertial[0]
    moments = np.linalg.eigvalsh(get_inertia_tensor(inertial))
    return bool(mass > 0 and moments[0] + moments[1] >= moments[2])


def _append_inertial(link: Element, inertial: Array, link_transform: Array) -> None:
    """Append an `<inertial>` element to `link`.

    The (10,) `inertial` and the (4, 4) `link_transform` are in the frame of the link's body.
    """
    rotation = link_transform[:3, :3]
    center = (inertial[1:4] - link_transform[:3, 3]) @ rotation
    tensor = rotation.T @ get_inertia_tensor(inertial) @ rotation
    components = map(_format_numbers, tensor[TENSOR_ROWS, TENSOR_COLUMNS])
    element = SubElement(link, "inertial")
    SubElement(element, "origin", xyz=_format_numbers(*center))
    SubElement(element, "mass", value=_format_numbers(inertial[0]))
    SubElement(element, "inertia", dict(zip(INERTIA_ATTRIBUTES, components, strict=True)))


def _remove_children(parent: Element, tag: str) -> None:
    for child in parent.findall(tag):
        parent.remove(child)


def _format_numbers(*numbers: float) -> str:
    return " ".join(f"{number:.9g}" for number in numbers)
