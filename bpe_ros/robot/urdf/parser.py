"""The parser of URDF text.

The parser is lenient, so that the URDF of any stored run loads. `validate_urdf` rejects the
malformed elements that the parser omits.
"""

import math
from contextlib import suppress
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.transforms import create_transform
from bpe_ros.robot.urdf.elements import (
    JOINT_KINDS,
    MOVABLE_JOINT_KINDS,
    Joint,
    Link,
    Mimic,
    Shape,
    UrdfDocument,
)
from bpe_ros.robot.urdf.limit_elements import read_joint_bounds

INERTIA_ATTRIBUTES = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")  # by rows

# For each geometry element, the attributes that make up `Shape.size`, and their defaults.
SIZE_ATTRIBUTES = {
    "box": {"size": "0 0 0"},
    "sphere": {"radius": "0"},
    "cylinder": {"radius": "0", "length": "0"},
    "capsule": {"radius": "0", "length": "0"},
    "mesh": {"scale": "1 1 1"},
}

Materials = dict[str | None, Element]
"""The `<material>` elements that define a color, by name."""


def parse_urdf(urdf: str) -> UrdfDocument:
    """Parse the XML text `urdf`, or raise `BpeError` about the first invalid link or joint."""
    try:
        root = ElementTree.fromstring(urdf)
    except ElementTree.ParseError as error:
        raise BpeError(f"the URDF is not valid: {error}") from None
    materials = {
        material.get("name"): material
        for material in root.iter("material")
        if material.find("color") is not None
    }
    all_control_joints = root.findall("ros2_control/joint")
    links = {}
    joints = []
    for element in root:
        name = element.get("name", "")
        try:
            if element.tag == "link":
                links[name] = _parse_link(element, materials)
            elif element.tag == "joint":
                control_joints = [
                    joint for joint in all_control_joints if joint.get("name") == name
                ]
                joints.append(_parse_joint(element, control_joints))
        except ValueError as error:
            raise BpeError(f"the URDF's {element.tag} {name} is not valid: {error}") from None
    return UrdfDocument(name=root.get("name", ""), links=links, joints=joints)


def _parse_link(element: Element, materials: Materials) -> Link:
    inertial = element.find("inertial")
    if inertial is None:
        inertial = Element("inertial")
    inertia = inertial.find("inertia")
    tensor = np.reshape([_read_number(inertia, name, 0) for name in INERTIA_ATTRIBUTES], (3, 3))
    mass = _read_number(inertial.find("mass"), "value", 0)
    origin = _parse_origin(inertial)
    if not 0 <= mass < math.inf or not np.isfinite(tensor).all():
        raise ValueError(f"the mass {mass:g} is negative or infinite, or the <inertia> is infinite")
    rotation = origin[:3, :3]
    return Link(
        mass=mass,
        center_of_mass=origin[:3, 3],
        inertia_tensor=rotation @ tensor @ rotation.T,
        visuals=_parse_shapes(element.findall("visual"), materials),
        collisions=_parse_shapes(element.findall("collision"), materials),
    )


def _parse_shapes(elements: list[Element], materials: Materials) -> list[Shape]:
    shapes = [_parse_shape(element, materials) for element in elements]
    return [shape for shape in shapes if shape is not None]


def _parse_shape(element: Element, materials: Materials) -> Shape | None:
    """Return None for a malformed shape, which `validate_urdf` rejects if a task needs it."""
    geometry = element.find("geometry/*")
    if geometry is None or geometry.tag not in SIZE_ATTRIBUTES:
        return None
    try:
        dimensions = [
            _read_numbers(geometry, name, default)
            for name, default in SIZE_ATTRIBUTES[geometry.tag].items()
        ]
        origin = _parse_origin(element)
    except ValueError:
        return None
    return Shape(
        kind=geometry.tag,
        origin=origin,
        size=np.concatenate(dimensions),
        filename=geometry.get("filename", "").removeprefix("file://"),
        color=_parse_color(element.find("material"), materials),
        has_explicit_scale="scale" in geometry.attrib,
    )


def _parse_color(material: Element | None, materials: Materials) -> Array | None:
    if material is not None and material.find("color") is None:
        material = materials.get(material.get("name"))
    if material is None:
        return None
    try:
        return _read_numbers(material.find("color"), "rgba", "1 1 1 1")
    except ValueError:  # a malformed color must not remove the shape
        return None


def _parse_joint(element: Element, control_joints: list[Element]) -> Joint:
    kind = element.get("type", "")
    if kind not in JOINT_KINDS:
        raise ValueError(f"the type {kind!r} is not one of {', '.join(JOINT_KINDS)}")
    axis = _read_numbers(element.find("axis"), "xyz", "1 0 0")
    if kind in MOVABLE_JOINT_KINDS and not axis.any():
        raise ValueError("the <axis> is zero")
    axis_length = np.linalg.norm(axis)
    if axis_length:
        axis = axis / axis_length
    lower_stop = _read_number(element.find("limit"), "lower", 0)
    upper_stop = _read_number(element.find("limit"), "upper", 0)
    if kind == "continuous":
        lower_stop = -math.inf
        upper_stop = math.inf
    dynamics = element.find("dynamics")
    return Joint(
        name=element.get("name", ""),
        kind=kind,
        parent=_read_link_name(element.find("parent")),
        child=_read_link_name(element.find("child")),
        origin=_parse_origin(element),
        axis=axis,
        bounds=read_joint_bounds(element, control_joints, lower_stop, upper_stop),
        lower_stop=lower_stop,
        upper_stop=upper_stop,
        damping=abs(_read_number(dynamics, "damping", 0)),
        friction=abs(_read_number(dynamics, "friction", 0)),
        mimic=_parse_mimic(element.find("mimic")),
    )


def _parse_mimic(element: Element | None) -> Mimic | None:
    if element is None:
        return None
    return Mimic(
        joint_name=element.get("joint", ""),
        multiplier=_read_number(element, "multiplier", 1),
        offset=_read_number(element, "offset", 0),
    )


def _parse_origin(parent: Element) -> Array:
    origin = parent.find("origin")
    translation = _read_numbers(origin, "xyz", "0 0 0")
    transform = create_transform(translation, _read_numbers(origin, "rpy", "0 0 0"))
    if origin is not None and "quat_xyzw" in origin.attrib and "rpy" not in origin.attrib:
        from scipy.spatial.transform import Rotation

        with suppress(ValueError):  # `validate_urdf` rejects a malformed quaternion
            quaternion = _read_numbers(origin, "quat_xyzw", "0 0 0 1")
            transform[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    return transform


def _read_link_name(element: Element | None) -> str:
    return "" if element is None else element.get("link", "")


def _read_numbers(element: Element | None, attribute: str, default: str) -> Array:
    """Return the numbers of an attribute. `default` determines the expected count."""
    text = default if element is None else element.get(attribute, default)
    numbers = np.array(text.split(), dtype=float)
    expected_count = len(default.split())
    if len(numbers) != expected_count or np.isnan(numbers).any():
        raise ValueError(f'{attribute}="{text}" should be {expected_count} numbers')
    return numbers


def _read_number(element: Element | None, attribute: str, default: float) -> float:
    return float(_read_numbers(element, attribute, str(default))[0])
