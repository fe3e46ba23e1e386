"""The message in which the learner publishes its controller."""

import hashlib
from collections.abc import Sequence

import numpy as np
from std_msgs.msg import Float64MultiArray

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.policies.serialization import serialize_policy
from bpe_ros.ros.serialization.multi_array import (
    LabeledArray,
    decode_multi_array,
    encode_multi_array,
)

POLICY_HASH_LENGTH = 12  # hexadecimal digits


def encode_solution(solution: Solution, joint_names: Sequence[str]) -> Float64MultiArray:
    """Return the members of `solution`, labeled with a hash of its policy and `joint_names`."""
    labels = (_format_member_label(solution.policy, joint_names), "parameter")
    contents = LabeledArray(labels=labels, values=solution.members, prefix=np.empty(0))
    return encode_multi_array(contents)


def decode_solution[Kind: Parameterization](
    message: Float64MultiArray, local_policies: Sequence[Kind], joint_names: Sequence[str]
) -> Solution[Kind]:
    """Return the members in `message`, with the policy in `local_policies` that matches its hash.

    The message has only numbers, so a policy's inputs and code always come from the receiver.

    Raises:
        BpeError: if the message is malformed, or is for another policy or other joints.
    """
    contents = decode_multi_array(message, axis_count=2)
    member_label, _ = contents.labels
    for policy in local_policies:
        if member_label == _format_member_label(policy, joint_names):
            return Solution(policy=policy, members=contents.values)
    raise BpeError("the published controller is for another policy, or for other joints")


def _format_member_label(policy: Parameterization, joint_names: Sequence[str]) -> str:
    description = serialize_policy(policy, include_inputs=False) + " ".join(joint_names)
    policy_hash = hashlib.sha256(description.encode()).hexdigest()[:POLICY_HASH_LENGTH]
    return f"member policy={policy_hash}"
