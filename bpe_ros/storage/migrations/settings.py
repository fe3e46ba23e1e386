"""Migrates older formats of `config.yaml`."""

from pathlib import Path

from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.pd import PdPolicy
from bpe_ros.settings import Settings
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.file_names import CONTROLLER_FILE
from bpe_ros.tasks import create_task, list_unused_settings


def migrate_settings(settings: Settings, controller_path: Path) -> Settings:
    """Return the settings of a run without a snapshot, which has format 1.

    The migration creates the task, so the caller must have checked that the run's code is trusted.
    """
    task = create_task(settings, load_user_code=False, reject_unused=False)
    unused_names = list_unused_settings(task, settings)  # format 1 accepted unused settings
    if settings.backend == "fast":
        unused_names.append("payload")
    explicit_values = settings.get_explicit_values()
    migrated_values = {
        name: value for name, value in explicit_values.items() if name not in unused_names
    }
    has_controller = bool(settings.urdf) and controller_path.exists()
    if has_controller and not settings.policy:  # format 1 had other defaults for a swing-up
        is_pd = isinstance(load_controller(controller_path).policy, PdPolicy)
        migrated_values["policy"] = "pd" if is_pd else "mlp"
    if settings.is_on_robot:
        migrated_values["model_based"] = False
    return Settings(**migrated_values)


def keep_stored_network(settings: Settings, controller_path: Path | None) -> Settings:
    """Select `policy: mlp` for a stored swing-up network, which was the default before format 3.

    Args:
        controller_path: the run or the controller's file that `settings` continue, if any.
    """
    if settings.policy or not settings.urdf or controller_path is None or settings.tune:
        return settings
    if controller_path.is_dir():
        controller_path = controller_path / CONTROLLER_FILE
    if controller_path.suffix != ".npz" or not controller_path.exists():
        return settings
    if isinstance(load_controller(controller_path).policy, BalancingPolicy):
        return settings.replace(policy="mlp")
    return settings
