"""Reads a joint's limits from all the URDF elements that can specify them."""

import math
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

# For each field of `JointLimits`, the <limit> attributes and ros2_control interfaces that set it.
MAGNITUDE_ATTRIBUTES = {
    "speed": ("velocity",),
    "acceleration": ("acceleration", "deceleration"),
    "effort": ("effort",),
    "jerk": ("jerk",),
}
VELOCITY_ENVELOPE_TAG = "position_based_velocity_limits"
ENVELOPE_DECELERATION_FRACTION = 0.8  # f in `_apply_velocity_envelope`; see docs/urdf.md


def read_joint_bounds(
    joint: Element, control_joints: list[Element], lower_stop: float, upper_stop: float
) -> dict[str, float]:
    """Return the tightest value of each field of `JointLimits`, or infinity if there is none.

    Invalid values are omitted here, and rejected by `validate_urdf`.

    Args:
        joint: the `<joint>` element.
        control_joints: the `<joint>` elements of the same name in `<ros2_control>`.
        lower_stop, upper_stop: the range in the joint's `<limit>`.
    """
    safety_element = joint.find("safety_controller")
    soft_lower = max(_read_attribute(safety_element, "soft_lower_limit"), default=-math.inf)
    soft_upper = min(_read_attribute(safety_element, "soft_upper_limit"), default=math.inf)
    # ros_control ignores soft limits that are equal, or that belong to a continuous joint.
    if soft_lower == soft_upper or joint.get("type") == "continuous":
        soft_lower = lower_stop
        soft_upper = upper_stop
    min_commands = _read_command_limits(control_joints, "position", "min")
    max_commands = _read_command_limits(control_joints, "position", "max")
    bounds = {
        "lower": max(lower_stop, soft_lower, *min_commands),
        "upper": min(upper_stop, soft_upper, *max_commands),
    }
    for field_name, attributes in MAGNITUDE_ATTRIBUTES.items():
        bounds[field_name] = _read_magnitude_limit(joint, control_joints, attributes)
    envelope = joint.find(VELOCITY_ENVELOPE_TAG)
    return _apply_velocity_envelope(bounds, envelope, lower_stop, upper_stop)


def _read_magnitude_limit(
    joint: Element, control_joints: list[Element], attributes: tuple[str, ...]
) -> float:
    """Return the smallest positive value of the `attributes`. Zero means that there is no limit."""
    magnitudes: list[float] = []
    for attribute in attributes:
        magnitudes += _read_attribute(joint.find("limit"), attribute)
        magnitudes += _read_command_limits(control_joints, attribute, "max")
        magnitudes += map(abs, _read_command_limits(control_joints, attribute, "min"))
    return min((magnitude for magnitude in magnitudes if magnitude > 0), default=math.inf)


def _apply_velocity_envelope(
    bounds: dict[str, float], envelope: Element | None, lower_stop: float, upper_stop: float
) -> dict[str, float]:
    """Return `bounds` within Franka's speed limit of sqrt(2 D x) - v at a distance x from a stop.

    D is `deceleration_limit`, and v is `velocity_offset`. By the Cauchy-Schwarz inequality, a joint
    satisfies the limit if it can stop with a deceleration of f D at a distance of
    v² / (2 D (1 - f)) from the stop, for any fraction f.
    """
    deceleration = max(_read_attribute(envelope, "deceleration_limit"), default=0.0)
    if deceleration <= 0:
        return bounds
    velocity_offset = max(_read_attribute(envelope, "velocity_offset"), default=0.0)
    fraction = ENVELOPE_DECELERATION_FRACTION
    distance = velocity_offset**2 / (2 * deceleration * (1 - fraction))
    return bounds | {
        "lower": max(bounds["lower"], lower_stop + distance),
        "upper": min(bounds["upper"], upper_stop - distance),
        "acceleration": min(bounds["acceleration"], fraction * deceleration),
    }


def _read_attribute(element: Element | None, name: str) -> Iterator[float]:
    """Yield the values of an attribute in any XML namespace, such as `drake:acceleration`."""
    attributes = {} if element is None else element.attrib
    return _parse_floats(text for key, text in attributes.items() if key.rpartition("}")[2] == name)


def _read_command_limits(
    control_joints: list[Element], interface_name: str, param_name: str
) -> Iterator[float]:
    xpath = f"command_interface[@name='{interface_name}']/param[@name='{param_name}']"
    return _parse_floats(
        param.text or ""
        for control_joint in control_joints
        for param in control_joint.findall(xpath)
    )


def _parse_floats(texts: Iterable[str]) -> Iterator[float]:
    for text in texts:
        try:
            yield float(text)
        except ValueError:  # a stored run may hold a malformed value
            continue
