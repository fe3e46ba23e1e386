"""Decides whether code that a stored run names may be executed.

A run directory is untrusted input, so its code is executed only with `trust_code`.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bpe_ros.core.errors import BpeError
from bpe_ros.core.user_code import CodeReference
from bpe_ros.settings import CODE_SETTING_NAMES, Settings
from bpe_ros.tasks import needs_user_code


@dataclass(eq=False)
class UntrustedCodeError(BpeError):
    """The run in `run_path` needs `code`, a file or a command, to be executed."""

    run_path: Path
    code: str
    remedy: str = "add trust_code:=true"

    def __str__(self) -> str:
        return (
            f"the run {self.run_path} needs its own code to be executed: {self.code}. "
            f"Read that, and then {self.remedy}"
        )

    def with_remedy(self, remedy: str) -> Self:
        """Return a copy with another `remedy`, for a caller that has no setting `trust_code`."""
        return type(self)(self.run_path, self.code, remedy)


def require_trust_to_create_task(settings: Settings, run_path: Path, trust_code: bool) -> None:
    """Raise `UntrustedCodeError` if the task or its policy needs code even without a reward."""
    if trust_code:
        return
    if needs_user_code(settings):
        raise UntrustedCodeError(run_path, CodeReference.parse(settings.task).source)
    policy_source = CodeReference.parse(settings.policy).source
    if policy_source:
        raise UntrustedCodeError(run_path, policy_source)


def require_trust_to_score(
    settings: Settings,
    run_path: Path,
    *,
    trust_code: bool,
    is_moved: bool,
    override_names: Collection[str],
) -> None:
    """Raise `UntrustedCodeError` if scoring an episode would execute code that came with the run.

    A file of the user outside the run needs no trust. Neither does a setting in `override_names`,
    which the current command specifies.
    """
    if trust_code:
        return
    for name in CODE_SETTING_NAMES:
        reference = CodeReference.parse(getattr(settings, name))
        if name in override_names or not reference.is_local:
            continue
        if not _is_user_file(Path(reference.source), run_path, is_moved):
            raise UntrustedCodeError(run_path, reference.source)
    if settings.trial_command and is_moved and "trial_command" not in override_names:
        raise UntrustedCodeError(run_path, " ".join(settings.trial_command))


def require_trust_to_expand_xacro(settings: Settings, run_path: Path, trust_code: bool) -> None:
    """Raise `UntrustedCodeError` if the run contains a xacro file, whose expressions are Python."""
    if trust_code:
        return
    locations = [settings.urdf, *(scene_object.urdf for scene_object in settings.objects.values())]
    for path in [Path(location) for location in locations if location]:
        if not path.is_file() or _is_user_file(path, run_path, is_moved=True):
            continue
        if path.suffix == ".xacro" or b"<xacro:" in path.read_bytes():
            raise UntrustedCodeError(run_path, str(path))


def _is_user_file(path: Path, run_path: Path, is_moved: bool) -> bool:
    """Return whether `path` is outside the run, and is not named relative to the run's location."""
    real_path = path.resolve()
    if real_path.is_relative_to(run_path.resolve()):
        return False
    if not is_moved:
        return True
    is_relative_to_run = path.is_relative_to(run_path.absolute())  # as in `RUN/../reward.py`
    return not is_relative_to_run and real_path == Path(os.path.normpath(path))
