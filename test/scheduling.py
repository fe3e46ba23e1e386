"""A pytest plugin that runs the longest test files first, so that the workers finish together.

`scripts/test` gives each file to one worker, which therefore creates a module's fixtures once.
"""

from collections import Counter

# Each of these paths takes over half a minute. The order alternates between tests that wait for
# real time and tests that only compute.
LONGEST_TEST_PATHS = (
    "test/ros/test_robot_learning.py",
    "test/test_docs.py",
    "test/ros/test_tuning.py",
    "test/training/test_learning.py",
    "test/ros/test_robot_faults.py",
    "test/training/test_model_based.py",
    "test/training/test_planned_swing_up.py",
    "test/ros/test_learning_nodes.py",
    "test/app/test_saved_runs.py",
    "test/library/test_adaptation.py",
    "test/ros/",
    "test/app/test_install.py",
)


def get_file_name(item):
    return item.nodeid.partition("::")[0]


def find_path_index(file_name):
    """Return the index of the first match in `LONGEST_TEST_PATHS`, or its length."""
    for index, path in enumerate(LONGEST_TEST_PATHS):
        if file_name.startswith(path):
            return index
    return len(LONGEST_TEST_PATHS)


def pytest_collection_modifyitems(items):
    """Sort the files by `LONGEST_TEST_PATHS`, and then by their number of slow tests."""
    slow_counts = Counter(get_file_name(item) for item in items if item.get_closest_marker("slow"))

    def get_sort_key(item):
        file_name = get_file_name(item)
        return find_path_index(file_name), -slow_counts[file_name], file_name

    items.sort(key=get_sort_key)
