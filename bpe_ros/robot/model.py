"""The kinematic model of a robot: a URDF, its driven and passive joints, and their limits."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.limits import LIMIT_FIELDS, PRISMATIC_UNIT_SCALE_M, JointLimits
from bpe_ros.robot.tree import JointCoupling, KinematicTree
from bpe_ros.robot.urdf.elements import Joint, UrdfDocument
from bpe_ros.robot.urdf.parser import parse_urdf

NO_DRIVEN_JOINT_MESSAGE = "the URDF has no movable joint that can be driven"


class RobotModel:
    """An immutable model. A movable joint that is neither driven nor passive is locked at 0.

    If 0 is outside a locked joint's range and no moving joint is mounted on it, as for a gripper's
    finger, the joint is locked at the nearer end of its range.

    Args:
        urdf: the XML text.
        driven_joints: the names of the commanded joints; by default, every movable joint that is
            neither passive nor a mimic.
        passive_joints: the names of the joints that are simulated and observed, but not commanded.

    Attributes:
        name: the robot's name in the URDF.
        links: every link, by name.
        root_link: the name of the link that has no parent.
        parent_joints: every joint, by the name of its child link, in depth-first order.
        joint_names, joints: the driven and then the passive joints, as in (..., joints) arrays.
        driven_count: the number of driven joints.
        couplings: the dependence on `joints` of each joint that moves or has a mimic offset, by
            joint name.
        urdf_limits: the limits of `joints` in the URDF, without the bounds of mimic joints.
        limits: the effective limits, which settings may have tightened.
    """

    def __init__(
        self,
        urdf: str,
        driven_joints: Sequence[str] | None = None,
        passive_joints: Sequence[str] = (),
    ) -> None:
        document = parse_urdf(urdf)
        self.urdf = urdf
        self.name = document.name
        self.links = document.links
        self.parent_joints = _sort_depth_first(document)
        self.root_link = next(iter(self.parent_joints.values())).parent

        movable_joints = {joint.name: joint for joint in document.joints if joint.is_movable}
        self.joint_names = _select_joint_names(movable_joints, driven_joints, passive_joints)
        self.driven_count = len(self.joint_names) - len(passive_joints)
        self.joints = tuple(movable_joints[name] for name in self.joint_names)
        self.couplings = _find_couplings(movable_joints, self.joint_names)
        self._lock_omitted_joints(movable_joints)
        self.urdf_limits = _collect_limits(self.joints)
        self.limits = self.urdf_limits

    @property
    def joint_count(self) -> int:
        return len(self.joint_names)

    @property
    def driven_joint_names(self) -> tuple[str, ...]:
        return self.joint_names[: self.driven_count]

    @property
    def is_driven(self) -> Mask:
        """(joints,) False for the passive joints."""
        return np.arange(self.joint_count) < self.driven_count

    @property
    def has_collision_shapes(self) -> bool:
        return any(link.collisions for link in self.links.values())

    @property
    def end_stops(self) -> Array:
        """(joints, 2) the simulated end stops, two position tolerances beyond the URDF's range."""
        urdf_stops = [(joint.lower_stop, joint.upper_stop) for joint in self.joints]
        tolerance = self.limits.config.position_tolerance_rad
        return urdf_stops + np.outer(self.limits.unit_scale, [-2, 2]) * tolerance

    @cached_property
    def tree(self) -> KinematicTree:
        return KinematicTree(self)

    def with_limits(self, limits: JointLimits) -> Self:
        """Return a copy whose limits are replaced by `limits`."""
        model = copy.copy(self)
        model.limits = limits
        return model

    def with_all_joints_driven(self) -> Self:
        """Return a copy in which the passive joints are driven too, with no effort limit."""
        effort_limits = np.where(self.is_driven, self.limits.effort, np.inf)
        model = self.with_limits(replace(self.limits, effort=effort_limits))
        model.driven_count = self.joint_count
        return model

    def compute_link_transform(self, link_name: str, position: Array) -> Array:
        """Return a link's (..., 4, 4) transform in the root's frame, at (..., joints) positions."""
        self.validate_link_name(link_name)
        transform = np.eye(4)
        for joint in self.find_ancestor_joints(link_name):
            coupling = self.couplings.get(joint.name)
            if coupling is None:
                transform = joint.origin @ transform
            else:
                joint_position = coupling.ratio * position[..., coupling.index] + coupling.offset
                transform = joint.compute_transform(joint_position) @ transform
        return transform + np.zeros((*position.shape[:-1], 1, 1))  # broadcasts to the leading axes

    def validate_link_name(self, link_name: str) -> None:
        """Raise `BpeError` unless the URDF has the link."""
        if link_name not in self.links:
            valid_names = ", ".join(self.links)
            raise BpeError(f"the URDF has no link {link_name}; its links include {valid_names}")

    def find_ancestor_joints(self, link_name: str) -> list[Joint]:
        """Return the joints from a link to the root, in that order."""
        joints = []
        while link_name in self.parent_joints:
            joints.append(self.parent_joints[link_name])
            link_name = joints[-1].parent
        return joints

    def find_supporting_joints(self) -> list[Joint]:
        """Return the joints between the root and any driven or passive joint."""
        joints_by_child = {
            ancestor.child: ancestor
            for joint in self.joints
            for ancestor in self.find_ancestor_joints(joint.parent)
        }
        return list(joints_by_child.values())

    def _lock_omitted_joints(self, movable_joints: Mapping[str, Joint]) -> None:
        """Merge the constant position of each locked joint into its origin."""
        supporting_names = {joint.name for joint in self.find_supporting_joints()}
        for joint in movable_joints.values():
            leader = joint
            ratio = 1.0
            while (
                leader.name not in self.joint_names
                and leader.mimic is not None
                and leader.mimic.joint_name in movable_joints
            ):
                ratio *= leader.mimic.multiplier
                leader = movable_joints[leader.mimic.joint_name]
            if leader.name in self.joint_names or leader.name in supporting_names:
                continue
            position = ratio * np.clip(0, leader.lower_stop, leader.upper_stop)
            if position:
                origin = joint.compute_transform(np.array(position))
                self.parent_joints[joint.child] = replace(joint, origin=origin)


def _sort_depth_first(document: UrdfDocument) -> dict[str, Joint]:
    """Return the joints by child link, or raise `BpeError` unless they form one tree."""
    if not document.joints:
        raise BpeError(NO_DRIVEN_JOINT_MESSAGE)
    child_joints = defaultdict(list)
    for joint in document.joints:
        missing_links = {joint.parent, joint.child} - document.links.keys()
        if missing_links:
            raise BpeError(
                f"joint {joint.name} names a link {min(missing_links)} that the URDF lacks"
            )
        child_joints[joint.parent].append(joint)
    root_links = sorted(child_joints.keys() - {joint.child for joint in document.joints})
    if len(root_links) > 1:
        raise BpeError(f"the URDF has more than one root link: {', '.join(root_links)}")

    parent_joints: dict[str, Joint] = {}
    stack: list[Joint] = []
    if root_links:
        stack += reversed(child_joints[root_links[0]])
    while stack and stack[-1].child not in parent_joints:
        joint = stack.pop()
        parent_joints[joint.child] = joint
        stack += reversed(child_joints[joint.child])
    for joint in document.joints:
        if parent_joints.get(joint.child) is not joint:
            raise BpeError(f"the URDF's joints form a loop at {joint.name}")
    return parent_joints


def _select_joint_names(
    movable_joints: Mapping[str, Joint],
    driven_joints: Sequence[str] | None,
    passive_joints: Sequence[str],
) -> tuple[str, ...]:
    if not driven_joints:
        driven_joints = [
            name
            for name, joint in movable_joints.items()
            if joint.mimic is None and name not in passive_joints
        ]
    joint_names = (*driven_joints, *passive_joints)
    for name in joint_names:
        if name not in movable_joints:
            valid_names = ", ".join(movable_joints)
            raise BpeError(f"the URDF has no movable joint {name}; it has {valid_names}")
        if joint_names.count(name) > 1:
            raise BpeError(f"joint {name} is listed twice in the settings joints and passive")
    if not driven_joints:
        raise BpeError(NO_DRIVEN_JOINT_MESSAGE)
    return joint_names


def _find_couplings(
    movable_joints: Mapping[str, Joint], joint_names: Sequence[str]
) -> dict[str, JointCoupling]:
    couplings = {}
    for name in movable_joints:
        coupling = _resolve_mimic_chain(name, movable_joints, joint_names)
        if coupling is not None:
            couplings[name] = coupling
    return couplings


def _resolve_mimic_chain(
    name: str, movable_joints: Mapping[str, Joint], joint_names: Sequence[str]
) -> JointCoupling | None:
    """Return how a joint depends on the `joint_names`, or None if its position is always 0."""
    ratio = 1.0
    offset = 0.0
    for _ in range(len(movable_joints)):
        if name in joint_names:
            return JointCoupling(index=joint_names.index(name), ratio=ratio, offset=offset)
        mimic = movable_joints[name].mimic if name in movable_joints else None
        if mimic is None:
            return JointCoupling(index=0, ratio=0.0, offset=offset) if offset else None
        name = mimic.joint_name
        offset += ratio * mimic.offset
        ratio *= mimic.multiplier
    raise BpeError(f"the URDF's joints mimic one another in a loop at {name}")


def _collect_limits(joints: Sequence[Joint]) -> JointLimits:
    bounds = {name: np.array([joint.bounds[name] for joint in joints]) for name in LIMIT_FIELDS}
    is_prismatic = [joint.is_prismatic for joint in joints]
    return JointLimits(
        names=tuple(joint.name for joint in joints),
        lower=bounds["lower"],
        upper=bounds["upper"],
        speed=bounds["speed"],
        acceleration=bounds["acceleration"],
        effort=bounds["effort"],
        jerk=bounds["jerk"],
        unit_scale=np.where(is_prismatic, PRISMATIC_UNIT_SCALE_M, 1.0),
    )
