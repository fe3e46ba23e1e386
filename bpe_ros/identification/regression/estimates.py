"""The physical values of an `EffortFit`, with intervals, and what each value rests on."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.identification.regression.effort_fit import EffortFit
from bpe_ros.identification.regression.regressor import compute_jacobian
from bpe_ros.robot.transforms import transform_points
from bpe_ros.robot.tree import KinematicTree

INTERVAL_SIGMAS = 1.96  # the half-width of a 95% interval
AXIS_NAMES = ("x", "y", "z")
JOINT_FIELDS = ("friction", "damping", "armature")
SIGNIFICANT_DIGIT_COUNT = 6


class Support(StrEnum):
    """What determines an estimate. The values are stored in `dynamics.yaml`."""

    DATA = "data"  # the recordings alone
    DATA_AND_URDF = "data_and_urdf"  # the recordings show it only in a sum with other values
    PRIOR = "prior"  # the recordings show little or nothing of it


@dataclass(frozen=True)
class SupportConfig:
    """The thresholds between the kinds of `Support`.

    Attributes:
        max_prior_ratio: the ratio of the posterior's to the prior's standard deviation above which
            the recordings show too little.
        widening_factor: the factor on the prior's standard deviations in a test of its influence.
        max_widening_ratio: the resulting growth of an interval above which it rests on the URDF.
    """

    max_prior_ratio: float = 0.5
    widening_factor: float = 10.0
    max_widening_ratio: float = 3.0


DEFAULT_SUPPORT_CONFIG = SupportConfig()


@dataclass(frozen=True)
class Estimate:
    """A value in SI units, and the bounds of its 95% credible interval."""

    value: float
    lower: float
    upper: float
    support: Support

    def to_stored_values(self) -> dict[str, Any]:
        value, lower, upper = (
            float(f"{number:.{SIGNIFICANT_DIGIT_COUNT}g}")
            for number in (self.value, self.lower, self.upper)
        )
        return {"value": value, "interval": [lower, upper], "support": self.support.value}


@dataclass(frozen=True)
class PayloadEstimate:
    """A payload's mass in kg, and the x, y and z of its center in the frame of its link, in m."""

    mass: Estimate
    center: tuple[Estimate, ...]

    @property
    def is_detected(self) -> bool:
        return self.mass.lower > 0


@dataclass(frozen=True)
class DynamicsEstimates:
    """The contents of `dynamics.yaml`.

    Attributes:
        is_relative_to_model: whether a payload is in addition to an earlier model, or to the URDF.
        payloads: the payload on each link that may carry one, by link name.
        joints: the `JOINT_FIELDS` of each joint, by joint name and then by field name.
        body_masses: the mass of each body without its payload, by the name of its first link.
    """

    is_relative_to_model: bool
    payloads: dict[str, PayloadEstimate]
    joints: dict[str, dict[str, Estimate]]
    body_masses: dict[str, Estimate]

    def to_stored_values(self) -> dict[str, Any]:
        payloads = {}
        for name, payload in self.payloads.items():
            center = [coordinate.to_stored_values() for coordinate in payload.center]
            payloads[name] = {
                "mass": payload.mass.to_stored_values(),
                "center": dict(zip(AXIS_NAMES, center, strict=True)),
            }
        return {
            "payload_relative_to": "model" if self.is_relative_to_model else "urdf",
            "payloads": payloads,
            "joints": {
                name: {key: estimate.to_stored_values() for key, estimate in estimates.items()}
                for name, estimates in self.joints.items()
            },
            "links": {
                name: {"mass": mass.to_stored_values()} for name, mass in self.body_masses.items()
            },
        }


def compute_estimates(
    fit: EffortFit, tree: KinematicTree, config: SupportConfig = DEFAULT_SUPPORT_CONFIG
) -> DynamicsEstimates:
    """Return the estimates of a `fit` for the robot with the kinematic `tree`."""
    parameterization = fit.prior.parameterization
    prior_precision = fit.prior.compute_precision()
    wide_precision = fit.prior.compute_precision(config.widening_factor)
    covariances = np.linalg.inv(
        [
            fit.data_precision + prior_precision,
            fit.data_precision + wide_precision,
            np.diag(fit.prior.sigmas**-2.0),
        ]
    )

    def estimate_values(compute_values: Any, min_value: float = 0.0) -> list[Estimate]:
        """`compute_values` maps (..., n) parameters to (..., values)."""
        jacobian = compute_jacobian(compute_values, fit.parameters)
        sigmas = np.sqrt(((jacobian @ covariances) * jacobian).sum(axis=-1))
        return [
            _create_estimate(value, value_sigmas, min_value, config)
            for value, value_sigmas in zip(compute_values(fit.parameters), sigmas.T, strict=True)
        ]

    payloads = {}
    for index, link_name in enumerate(parameterization.link_names):
        body_to_link = np.linalg.inv(tree.link_attachments[link_name].transform)
        (mass,) = estimate_values(
            lambda x, i=index: parameterization.compute_payloads(x)[..., i, :1]
        )
        center = estimate_values(
            lambda x, i=index, transform=body_to_link: transform_points(
                transform, parameterization.compute_payloads(x)[..., i, 1:4]
            ),
            min_value=-np.inf,
        )
        payloads[link_name] = PayloadEstimate(mass=mass, center=tuple(center))
    joints: dict[str, dict[str, Estimate]] = {name: {} for name in tree.joint_names}
    for field_name in JOINT_FIELDS:
        estimates = estimate_values(
            lambda x, name=field_name: getattr(parameterization.compute_dynamics(x), name)
        )
        for joint_name, estimate in zip(tree.joint_names, estimates, strict=True):
            joints[joint_name][field_name] = estimate
    masses = estimate_values(
        lambda x: parameterization.compute_unloaded_dynamics(x).inertial[..., 0]
    )
    return DynamicsEstimates(
        is_relative_to_model=fit.prior.is_relative_to_model,
        payloads=payloads,
        joints=joints,
        body_masses={joint.child: mass for joint, mass in zip(tree.joints, masses, strict=True)},
    )


def _create_estimate(
    value: float, sigmas: Array, min_value: float, config: SupportConfig
) -> Estimate:
    """`sigmas` are of the posterior, of the posterior under a wider prior, and of the prior."""
    sigma, widened_sigma, prior_sigma = sigmas
    support = Support.DATA
    if sigma >= config.max_prior_ratio * prior_sigma:
        support = Support.PRIOR
    elif widened_sigma > config.max_widening_ratio * sigma:
        support = Support.DATA_AND_URDF
    return Estimate(
        value=float(value),
        lower=float(max(value - INTERVAL_SIGMAS * sigma, min_value)),
        upper=float(value + INTERVAL_SIGMAS * sigma),
        support=support,
    )
