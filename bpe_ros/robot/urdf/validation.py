"""Rejects a URDF in which geometry or a limit would be misread or ignored.

Validation runs when a task is built, and not when a stored report, controller or model is opened.
"""

import difflib
import math
from collections import Counter
from collections.abc import Collection, Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.urdf.schema import (
    GEOMETRY_TAGS,
    LIMIT_MAGNITUDES,
    NON_NEGATIVE_TAGS,
    SCHEMAS,
    SHAPE_TAGS,
    UNBOUNDED_TAGS,
    ElementSchema,
)

MIN_MISSPELLING_SIMILARITY = 0.8
SDF_UNLIMITED = -1.0  # converters from SDF write this for a missing effort or velocity limit


def validate_urdf(urdf: str, moving_joint_names: Collection[str], uses_visuals: bool) -> None:
    """Raise a `BpeError` that names the first link or joint that is not valid.

    Args:
        urdf: the XML text.
        moving_joint_names: the joints whose limit values are validated.
        uses_visuals: whether a link with no `<collision>` collides with its `<visual>` shapes,
            which are then validated too.
    """
    root = ElementTree.fromstring(urdf)
    for element in root:
        label = f"{element.tag} {element.get('name', '')}".strip()
        try:
            if element.tag == "link":
                _validate_link(element, uses_visuals)
            elif element.tag == "joint":
                _validate_joint(element, is_moving=element.get("name") in moving_joint_names)
            elif element.tag == "ros2_control":
                _validate_ros2_control(element, root, moving_joint_names)
            else:
                _reject_misspelling(element.tag, ("link", "joint", "ros2_control"), "element")
        except ValueError as error:
            raise BpeError(f"the URDF's {label} is not valid: {error}") from None
    _validate_references(root)


def _validate_references(root: Element) -> None:
    name_counts = {
        tag: Counter(element.attrib["name"] for element in root.findall(tag))
        for tag in ("link", "joint")
    }
    for tag, definition_counts in name_counts.items():
        for name, definition_count in definition_counts.items():
            if definition_count > 1:
                raise BpeError(f"the URDF defines the {tag} {name} {definition_count} times")
    target_tags = {"parent": "link", "child": "link", "mimic": "joint"}
    for joint in root.findall("joint"):
        for reference_tag, target_tag in target_tags.items():
            for reference in joint.findall(reference_tag):
                target_name = reference.attrib[target_tag]
                if target_name not in name_counts[target_tag]:
                    raise BpeError(
                        f"joint {joint.get('name')} names a {target_tag} {target_name} "
                        "that the URDF lacks"
                    )


def _validate_link(link: Element, uses_visuals: bool) -> None:
    if uses_visuals and link.find("collision") is None:
        _validate_element(link)
    else:
        _validate_element(link, skipped_tags=("visual",))


def _validate_joint(joint: Element, is_moving: bool) -> None:
    if joint.get("type") == "fixed":
        _validate_element(joint, skipped_tags=("axis", "limit", "dynamics", "safety_controller"))
    else:
        _validate_element(joint)
    for tag in ("parent", "child"):
        if joint.find(tag) is None:
            raise ValueError(f"the <joint> has no <{tag}>")
    limit = joint.find("limit")
    if not is_moving or limit is None:
        return
    for name in LIMIT_MAGNITUDES:
        value = float(limit.get(name, 0))
        is_unlimited = value == SDF_UNLIMITED and name in ("velocity", "effort")
        if value < 0 and not is_unlimited:
            raise ValueError(f'<limit {name}="{limit.get(name)}"> is negative')


def _validate_element(element: Element, skipped_tags: Collection[str] = ()) -> None:
    """Validate an element against its schema, and its children except for the `skipped_tags`."""
    schema = SCHEMAS[element.tag]
    _validate_attributes(element, schema)
    if element.tag in SHAPE_TAGS:
        _validate_geometry(element)
    if element.tag == "origin":
        _validate_quaternion(element)
    first_children: dict[str, Element] = {}
    for child in element:
        if child.tag in skipped_tags:
            continue
        if child.tag not in schema.children:
            _validate_extension(child, element)
            continue
        first_child = first_children.setdefault(child.tag, child)
        is_identical = child.attrib == first_child.attrib and not len(child)
        if child is not first_child and child.tag not in SHAPE_TAGS and not is_identical:
            raise ValueError(f"<{element.tag}> has more than one <{child.tag}>")
        _validate_element(child)


def _validate_extension(child: Element, parent: Element) -> None:
    """Accept a vendor's element, and reject a standard one that is misplaced or misspelled."""
    if child.tag in SCHEMAS:
        raise ValueError(f"<{child.tag}> has no effect inside <{parent.tag}>")
    _reject_misspelling(child.tag, SCHEMAS[parent.tag].children, "element")


def _validate_attributes(element: Element, schema: ElementSchema) -> None:
    for name in element.attrib:
        has_vendor_namespace = name.startswith("{")
        if name in schema.numeric_attributes:
            _validate_numeric_attribute(element, name, schema.numeric_attributes[name])
        elif name not in schema.text_attributes and not has_vendor_namespace:
            _reject_misspelling(name, schema.attribute_names, f"<{element.tag}> attribute")
            if not schema.is_extensible:
                valid_names = ", ".join(schema.attribute_names)
                raise ValueError(
                    f"<{element.tag}> has no attribute {name}; it accepts {valid_names}"
                )
    for name in schema.required_attributes:
        if name not in element.attrib:
            raise ValueError(f"<{element.tag}> lacks the attribute {name}")


def _validate_numeric_attribute(element: Element, name: str, expected_count: int) -> None:
    text = element.attrib[name]
    label = f'<{element.tag} {name}="{text}">'
    parsed_numbers = _parse_numbers(text, expected_count, label)
    if element.tag not in UNBOUNDED_TAGS and not all(map(math.isfinite, parsed_numbers)):
        raise ValueError(f"{label} is not finite")
    if element.tag in NON_NEGATIVE_TAGS and min(parsed_numbers) < 0:
        raise ValueError(f"{label} is negative")
    if name == "scale" and not all(parsed_numbers):
        raise ValueError(f"{label} has a factor of zero")


def _validate_geometry(shape: Element) -> None:
    tags = [child.tag for child in shape.iterfind("geometry/*") if not child.tag.startswith("{")]
    if len(tags) != 1:
        raise ValueError(f"a <{shape.tag}> must have one shape in its <geometry>, not {len(tags)}")
    if tags[0] not in GEOMETRY_TAGS:
        raise ValueError(f"<{tags[0]}> is not one of the shapes {', '.join(GEOMETRY_TAGS)}")


def _validate_quaternion(origin: Element) -> None:
    if "quat_xyzw" not in origin.attrib:
        return
    if "rpy" in origin.attrib:
        raise ValueError("<origin> has both rpy and quat_xyzw")
    if not any(map(float, origin.attrib["quat_xyzw"].split())):
        raise ValueError("<origin> has a quat_xyzw of zero")


def _validate_ros2_control(
    control: Element, root: Element, moving_joint_names: Collection[str]
) -> None:
    joint_names = {joint.get("name") for joint in root.findall("joint")}
    for joint in control.findall("joint"):
        name = joint.get("name")
        for interface in joint.findall("command_interface"):
            has_range = any(param.get("name") in ("min", "max") for param in interface)
            if has_range and name not in joint_names:
                raise ValueError(
                    f"<ros2_control> gives limits for a joint {name} that the URDF lacks"
                )
            if name in moving_joint_names:
                label = f"joint {name}'s {interface.get('name')} command"
                _validate_command_range(interface, label)


def _validate_command_range(interface: Element, label: str) -> None:
    if interface.attrib.keys() & {"min", "max"}:
        raise ValueError(f'{label} must give its range as <param name="min"> and "max"')
    bounds = {}
    for param in interface.findall("param"):
        name = param.get("name", "")
        if name in ("min", "max"):
            bounds[name] = _parse_numbers(param.text or "", 1, f"the {name} of {label}")[0]
        elif name.lower().startswith(("min", "max")):
            raise ValueError(f"{label} has a param {name}, and its limits are min and max")
    quantity = interface.get("name", "")
    limited_quantities = ("position", *LIMIT_MAGNITUDES)
    if bounds and quantity not in limited_quantities:
        _reject_misspelling(quantity, limited_quantities, "command interface")
    if quantity in LIMIT_MAGNITUDES and bounds.get("max", 1) <= 0:
        raise ValueError(f"the max of {label} is not positive")
    if quantity in ("velocity", "effort") and bounds.get("min", -1) >= 0:
        raise ValueError(f"the min of {label} is not negative, and limits apply in both directions")


def _reject_misspelling(name: str, valid_names: Iterable[str], description: str) -> None:
    matches = difflib.get_close_matches(
        name.lower(), list(valid_names), n=1, cutoff=MIN_MISSPELLING_SIMILARITY
    )
    if matches:
        raise ValueError(f"{name} is an unknown {description}; did you mean {matches[0]}?")


def _parse_numbers(text: str, expected_count: int, label: str) -> list[float]:
    try:
        parsed_numbers = [float(token) for token in text.split()]
    except ValueError:
        parsed_numbers = []
    if len(parsed_numbers) == expected_count and not any(map(math.isnan, parsed_numbers)):
        return parsed_numbers
    if expected_count == 1:
        raise ValueError(f"{label} must be a number")
    raise ValueError(f"{label} must be {expected_count} numbers separated by spaces")
