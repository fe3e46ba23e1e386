"""Selects the link that counts as a robot's tool."""

import numpy as np

from bpe_ros.robot.model import RobotModel

DISTANCE_DECIMAL_COUNT = 6  # of a distance in m, so that a rounding error does not decide a tie


def find_tool_link(model: RobotModel, tool: str | None = None) -> str:
    """Return the name of the link `tool`, or else of the link at the end of the driven chain.

    The chain ends at the driven joint with the most driven ancestors, or at the last listed one of
    several. Of the links that fixed joints attach to that joint's child, the end is the farthest
    from the joint, or the deepest in the tree of several.

    Raises:
        BpeError: if the URDF has no link `tool`.
    """
    if tool is not None:
        model.validate_link_name(tool)
        return tool

    def count_driven_joints(link_name: str) -> int:
        ancestors = model.find_ancestor_joints(link_name)
        return sum(joint.name in model.driven_joint_names for joint in ancestors)

    driven_links = [joint.child for joint in model.joints[: model.driven_count]]
    last_link = max(reversed(driven_links), key=count_driven_joints)
    transforms = {last_link: np.eye(4)}
    for joint in model.parent_joints.values():  # a parent precedes its children
        if not joint.is_movable and joint.parent in transforms:
            transforms[joint.child] = transforms[joint.parent] @ joint.origin

    def rank_link(link_name: str) -> tuple[float, int]:
        distance = float(np.linalg.norm(transforms[link_name][:3, 3]))
        depth = len(model.find_ancestor_joints(link_name))
        return round(distance, DISTANCE_DECIMAL_COUNT), depth

    return max(transforms, key=rank_link)
