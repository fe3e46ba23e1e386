"""The settings that can vary between the tasks of a library."""

import numpy as np

from bpe_ros.settings import TASK_SETTING_NAMES, Settings


def is_real_task_setting(settings: Settings, name: str) -> bool:
    """Return whether `name` is a task setting, or `params.NAME`, that has only real numbers."""
    setting_name, _, _ = name.partition(".")
    return setting_name in TASK_SETTING_NAMES and np.array(settings.get_value(name)).dtype == float
