"""Settings of one object in a robot's scene."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_serializer, model_validator

from bpe_ros.settings.group import SettingsGroup

SHAPE_FIELDS = ("box", "sphere", "cylinder", "urdf")


def _restore_package_url(location: str | Path) -> str | Path:
    """Undo the conversion of a `package://` URL to a path, which drops a slash."""
    _, separator, remainder = str(location).partition("package:/")
    if separator:
        return f"package://{remainder.lstrip('/')}"
    return location


UrdfLocation = Annotated[str | Path, AfterValidator(_restore_package_url)]
Length = Annotated[float, Field(ge=1e-4, le=1000)]
Coordinate = Annotated[float, Field(ge=-1000, le=1000)]


class ObjectSettings(SettingsGroup):
    """One entry of `objects`. docs/scenes.md explains each field."""

    box: tuple[Length, Length, Length] | None = None
    sphere: Length | None = None
    cylinder: tuple[Length, Length] | None = None
    urdf: UrdfLocation | None = None
    at: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)
    rpy: tuple[float, float, float] = (0.0, 0.0, 0.0)
    mass: float = Field(0.0, ge=0, le=10_000)
    friction: float = Field(0.8, ge=0, le=10)
    bounce: float = Field(0.0, ge=0, le=1)
    link: str | None = None
    string: Length | None = None
    release: float | None = Field(None, ge=0)

    @model_serializer(mode="wrap")
    def _omit_defaults(self, serialize: Any) -> Any:
        fields = type(self).model_fields
        return {
            name: value
            for name, value in serialize(self).items()
            if getattr(self, name) != fields[name].default
        }

    @model_validator(mode="after")
    def _check_consistency(self) -> Any:
        if sum(getattr(self, name) is not None for name in SHAPE_FIELDS) != 1:
            raise ValueError(f"an object needs exactly one of {', '.join(SHAPE_FIELDS)}")
        is_attached = self.string is not None or self.release is not None
        if is_attached and not self.mass:
            raise ValueError("an object with string or release needs a mass")
        if self.link and self.mass and not is_attached:
            raise ValueError(
                "an object with link and mass needs string or release; "
                "the mass of a fixed tool belongs in the URDF"
            )
        return self
