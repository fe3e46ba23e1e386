"""The attributes and children that each URDF element may have."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bpe_ros.robot.urdf.limit_elements import MAGNITUDE_ATTRIBUTES, VELOCITY_ENVELOPE_TAG


@dataclass(frozen=True)
class ElementSchema:
    """The attributes and children that an element may have.

    Attributes:
        text_attributes: the attributes that hold text.
        numeric_attributes: the count of numbers in each numeric attribute, by attribute name.
        required_attributes: the attributes that must be present.
        children: the child elements that are read. Only `SHAPE_TAGS` may occur more than once.
        is_extensible: whether vendors add attributes, so that an unknown attribute is rejected only
            if it resembles a known name.
    """

    text_attributes: tuple[str, ...] = ()
    numeric_attributes: Mapping[str, int] = field(default_factory=dict)
    required_attributes: tuple[str, ...] = ()
    children: tuple[str, ...] = ()
    is_extensible: bool = False

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return (*self.text_attributes, *self.numeric_attributes)


SHAPE_TAGS = ("collision", "visual")
GEOMETRY_TAGS = ("box", "cylinder", "sphere", "capsule", "mesh")
NON_NEGATIVE_TAGS = ("box", "cylinder", "capsule", "sphere", "dynamics", VELOCITY_ENVELOPE_TAG)
UNBOUNDED_TAGS = ("limit", "safety_controller")  # their values may be infinite
LIMIT_MAGNITUDES = tuple(name for names in MAGNITUDE_ATTRIBUTES.values() for name in names)

_SHAPE_SCHEMA = ElementSchema(children=("origin", "geometry"), is_extensible=True)
_CYLINDER_SCHEMA = ElementSchema(
    numeric_attributes={"radius": 1, "length": 1}, required_attributes=("radius", "length")
)
_LINK_REFERENCE_SCHEMA = ElementSchema(text_attributes=("link",), required_attributes=("link",))

SCHEMAS = {
    "link": ElementSchema(
        text_attributes=("name",),
        required_attributes=("name",),
        children=("inertial", *SHAPE_TAGS),
        is_extensible=True,
    ),
    "inertial": ElementSchema(children=("origin", "mass", "inertia"), is_extensible=True),
    "mass": ElementSchema(numeric_attributes={"value": 1}, required_attributes=("value",)),
    "inertia": ElementSchema(
        numeric_attributes=dict.fromkeys(("ixx", "ixy", "ixz", "iyy", "iyz", "izz"), 1)
    ),
    "collision": _SHAPE_SCHEMA,
    "visual": _SHAPE_SCHEMA,
    "geometry": ElementSchema(children=GEOMETRY_TAGS, is_extensible=True),
    "box": ElementSchema(numeric_attributes={"size": 3}, required_attributes=("size",)),
    "cylinder": _CYLINDER_SCHEMA,
    "capsule": _CYLINDER_SCHEMA,
    "sphere": ElementSchema(numeric_attributes={"radius": 1}, required_attributes=("radius",)),
    "mesh": ElementSchema(
        text_attributes=("filename",),
        numeric_attributes={"scale": 3},
        required_attributes=("filename",),
    ),
    "origin": ElementSchema(numeric_attributes={"xyz": 3, "rpy": 3, "quat_xyzw": 4}),
    "joint": ElementSchema(
        text_attributes=("name", "type"),
        required_attributes=("name", "type"),
        children=(
            "origin",
            "parent",
            "child",
            "axis",
            "limit",
            "dynamics",
            "mimic",
            "safety_controller",
            VELOCITY_ENVELOPE_TAG,
        ),
        is_extensible=True,
    ),
    "parent": _LINK_REFERENCE_SCHEMA,
    "child": _LINK_REFERENCE_SCHEMA,
    "axis": ElementSchema(numeric_attributes={"xyz": 3, "rpy": 3}),
    "limit": ElementSchema(
        numeric_attributes=dict.fromkeys(("lower", "upper", *LIMIT_MAGNITUDES), 1)
    ),
    "dynamics": ElementSchema(numeric_attributes={"damping": 1, "friction": 1}, is_extensible=True),
    "mimic": ElementSchema(
        text_attributes=("joint",),
        numeric_attributes={"multiplier": 1, "offset": 1},
        required_attributes=("joint",),
    ),
    "safety_controller": ElementSchema(
        numeric_attributes=dict.fromkeys(
            ("soft_lower_limit", "soft_upper_limit", "k_position", "k_velocity"), 1
        )
    ),
    VELOCITY_ENVELOPE_TAG: ElementSchema(
        numeric_attributes={"deceleration_limit": 1, "velocity_offset": 1},
        required_attributes=("deceleration_limit",),
    ),
}
