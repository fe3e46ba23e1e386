"""The base class of every group of settings, and field types that several groups share."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

FilePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
"""A path, relative to the settings file that contains it, or else to the working directory."""

RosName = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]


class SettingsGroup(BaseModel):
    """Related settings. A subclass's docstring is a heading, and field docstrings are help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        protected_namespaces=(),
    )
