"""A robot as a tree of rigid bodies, with one body for each joint that moves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.model import TreeTopology
from bpe_ros.robot.dynamics import DynamicsParameters, combine_inertials, pack_inertial
from bpe_ros.robot.urdf.elements import Joint

if TYPE_CHECKING:
    from bpe_ros.robot.model import RobotModel


@dataclass(frozen=True)
class JointCoupling:
    """A joint's position, `ratio * q[index] + offset`, for the model's joint positions `q`."""

    index: int
    ratio: float
    offset: float


@dataclass(frozen=True, eq=False)
class BodyAttachment:
    """The body that a link or an object is fixed to, and its (4, 4) transform in that frame."""

    body_index: int
    transform: Array


class KinematicTree:
    """Links that are fixed to one another form one body, whose z axis is its joint's axis.

    The base is body 0, and is omitted from the lists, so list index `i` describes body `i + 1`.

    Attributes:
        joint_names: the model's driven and passive joints.
        joints: the joint that moves each body, which may be a mimic joint.
        couplings: the dependence of each joint in `joints` on the model's joint positions.
        parent_indices: the index of each body's parent body.
        mount_transforms: each body's (4, 4) transform in its parent's frame, with its joint at 0.
        link_attachments: the body and transform of each link, by link name.
        base_inertial: (10,) the inertial of the base.
        urdf_dynamics: the URDF's dynamics parameters of the joints and of every body but the base.
    """

    def __init__(self, model: "RobotModel") -> None:
        self._links = model.links
        self.joint_names = model.joint_names
        self.joints: list[Joint] = []
        self.couplings: list[JointCoupling] = []
        self.parent_indices: list[int] = []
        self.mount_transforms: list[Array] = []
        self.link_attachments = {model.root_link: BodyAttachment(body_index=0, transform=np.eye(4))}
        for joint in model.parent_joints.values():
            self._attach_child_link(joint, model.couplings.get(joint.name))
        self.base_inertial = self._compute_body_inertial(0)
        self.urdf_dynamics = self._compute_urdf_dynamics()

    @property
    def topology(self) -> TreeTopology:
        """The tree as arrays, for the compiled kernels."""
        return TreeTopology(
            parent_index=np.array(self.parent_indices),
            joint_index=np.array([coupling.index for coupling in self.couplings]),
            ratio=np.array([coupling.ratio for coupling in self.couplings]),
            offset=np.array([coupling.offset for coupling in self.couplings]),
            is_prismatic=np.array([joint.is_prismatic for joint in self.joints]),
            mount=np.array(self.mount_transforms),
        )

    def compute_link_inertial(self, link_name: str) -> Array:
        """Return a link's (10,) inertial in the frame of its body."""
        link = self._links[link_name]
        transform = self.link_attachments[link_name].transform
        rotation = transform[:3, :3]
        center = rotation @ link.center_of_mass + transform[:3, 3]
        return pack_inertial(link.mass, center, rotation @ link.inertia_tensor @ rotation.T)

    def _attach_child_link(self, joint: Joint, coupling: JointCoupling | None) -> None:
        parent = self.link_attachments[joint.parent]
        transform = parent.transform @ joint.origin
        if coupling is None:
            attachment = BodyAttachment(body_index=parent.body_index, transform=transform)
        else:
            axis_frame = _create_axis_frame(joint.axis)
            self.joints.append(joint)
            self.couplings.append(coupling)
            self.parent_indices.append(parent.body_index)
            self.mount_transforms.append(transform @ axis_frame)
            attachment = BodyAttachment(body_index=len(self.joints), transform=axis_frame.T)
        self.link_attachments[joint.child] = attachment

    def _compute_body_inertial(self, body_index: int) -> Array:
        link_inertials = [
            self.compute_link_inertial(name)
            for name, attachment in self.link_attachments.items()
            if attachment.body_index == body_index
        ]
        return combine_inertials(link_inertials)

    def _compute_urdf_dynamics(self) -> DynamicsParameters:
        joint_count = len(self.joint_names)
        damping = np.zeros(joint_count)
        friction = np.zeros(joint_count)
        for joint, coupling in zip(self.joints, self.couplings, strict=True):
            damping[coupling.index] += coupling.ratio**2 * joint.damping
            friction[coupling.index] += abs(coupling.ratio) * joint.friction
        body_indices = range(1, len(self.joints) + 1)
        return DynamicsParameters(
            inertial=np.array([self._compute_body_inertial(index) for index in body_indices]),
            damping=damping,
            friction=friction,
            armature=np.zeros(joint_count),
            gain=np.ones(joint_count),
            lag=np.zeros(joint_count),
            delay=np.zeros(()),
        )


def _create_axis_frame(axis: Array) -> Array:
    """Return a (4, 4) rotation whose z axis is the unit vector `axis`."""
    x_axis = np.cross(np.eye(3)[abs(axis).argmin()], axis)
    x_axis /= np.linalg.norm(x_axis)
    transform = np.eye(4)
    transform[:3, :3] = np.column_stack([x_axis, np.cross(axis, x_axis), axis])
    return transform
