"""A batch of independent rotors and random networks, built from plain arrays."""

from types import SimpleNamespace

import numpy as np

from bpe_ros.kernels.model import BatchModel, DriveMode, TreeTopology
from bpe_ros.kernels.network import NetworkWeights

ROTOR_INERTIA = 0.02
CONTROL_PERIOD_S = 0.01
SUBSTEP_COUNT = 2
MEMBER_COUNT = 3


def create_rotor_dynamics(joint_count=2, **overrides):
    """Return the `DynamicsArrays` of rotors of 1 kg without friction, lag or delay."""
    zeros = np.zeros(joint_count)
    defaults = {
        "inertial": np.tile([1, 0, 0, 0, *[ROTOR_INERTIA] * 3, 0, 0, 0], (joint_count, 1)),
        "damping": zeros,
        "friction": zeros,
        "armature": zeros,
        "gain": np.ones(joint_count),
        "lag": zeros,
        "delay": np.zeros(()),
    }
    return SimpleNamespace(**defaults | overrides)


def create_rotor_topology(joint_count=2):
    """Return bodies that each rotate about the base's z axis."""
    return TreeTopology(
        parent_index=np.zeros(joint_count, int),
        joint_index=np.arange(joint_count),
        ratio=np.ones(joint_count),
        offset=np.zeros(joint_count),
        is_prismatic=np.zeros(joint_count, bool),
        mount=np.tile(np.eye(4), (joint_count, 1, 1)),
    )


def create_rotor_model(drive_mode=DriveMode.EFFORT, joint_count=2):
    return BatchModel(
        topology=create_rotor_topology(joint_count),
        nominal_dynamics=create_rotor_dynamics(joint_count),
        gravity=9.81,
        drive_mode=drive_mode,
        driven_count=joint_count,
        effort_limit=np.full(joint_count, 20.0),
        end_stops=np.tile([-np.inf, np.inf], (joint_count, 1)),
        control_period=CONTROL_PERIOD_S,
        substep_count=SUBSTEP_COUNT,
    )


def create_random_weights(rng, candidate_count, input_count, hidden_count, gate_count=0):
    """Return networks with `MEMBER_COUNT` members and two outputs."""
    row_count = input_count + 1
    feature_count = hidden_count or input_count
    stabilizer_fields = {}
    if gate_count:
        stabilizer_fields["stabilizer"] = rng.normal(size=(candidate_count, row_count, 2))
        stabilizer_fields["gate"] = rng.normal(0, 0.3, (candidate_count, row_count, gate_count))
    return NetworkWeights(
        linear=rng.normal(0, 0.3, (candidate_count, row_count, 2)),
        hidden=rng.normal(size=(candidate_count, MEMBER_COUNT, row_count, hidden_count)),
        output=rng.normal(size=(candidate_count, MEMBER_COUNT, feature_count + 1, 2)),
        center=rng.normal(size=input_count),
        scale=rng.uniform(1, 2, input_count),
        amplitude=np.array([1.0, 2.0]),
        lower=np.array([-1.0, -0.5]),
        upper=np.array([0.8, 2.0]),
        **stabilizer_fields,
    )
