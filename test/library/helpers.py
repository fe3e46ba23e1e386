"""Learns libraries without the `bpe library` command."""

from bpe_ros.library.family import TaskFamily
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.pool import WorkerPool
from bpe_ros.storage.library import save_library_file

ARM_SETTINGS = {"task": "arm", "backend": "fast"}


def learn_library(settings_file=None, directory=None, **setting_overrides):
    """Return the library, which is also saved if there is a `directory`."""
    family = TaskFamily(load_settings(settings_file, setting_overrides))
    *_, library = family.learn_tasks(WorkerPool())
    if directory is not None:
        save_library_file(library, directory)
    return library
