"""Settings of libraries and of the search space."""

from typing import Literal

from pydantic import Field, field_validator

from bpe_ros.settings.group import FilePath, SettingsGroup

MAX_TASK_COUNT = 1000
Bound = float | list[float]


class LibrarySettings(SettingsGroup):
    """Search spaces and libraries"""

    space: Literal["smooth", "full"] = "smooth"
    """Search the smooth basis of a `dmp` or `pd` policy, or each of its parameters."""
    rank: int | None = Field(None, ge=1, le=100_000)
    """Search only this many directions of a library or smooth basis. By default the rank grows."""
    tasks: int | None = Field(None, ge=2, le=MAX_TASK_COUNT)
    """For `bpe library`: how many tasks to learn. The default is 100 for a DMP, otherwise 12."""
    vary: dict[str, tuple[Bound, Bound]] | None = None
    """For `bpe library`: the range of settings or `params.NAME`, as in `{mass: [1, 2]}`."""
    runs: list[FilePath] | None = Field(None, min_length=2, max_length=MAX_TASK_COUNT)
    """For `bpe library`: finished runs to collect, instead of learning."""

    @field_validator("vary", mode="before")
    @classmethod
    def _flatten_params(cls, ranges: object) -> object:
        """Convert `params: {name: ..}` to `params.name`."""
        if not isinstance(ranges, dict) or not isinstance(ranges.get("params"), dict):
            return ranges
        setting_ranges = {name: bounds for name, bounds in ranges.items() if name != "params"}
        param_ranges = {f"params.{name}": bounds for name, bounds in ranges["params"].items()}
        return setting_ranges | param_ranges
