"""`bpe_ros.load_library`: interpolated controllers that are checked against the robot's limits."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from bpe_ros.core.errors import BpeError
from bpe_ros.library.interpolation import LibraryInterpolator, load_interpolator
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_task_settings
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.validation import check_motion


class MotionLibrary:
    """A function from target `params` to a controller, with one keyword for each varying entry.

    A target raises `BpeError` if it is out of range, or if its motion collides or violates a limit.

    Attributes:
        ranges: the (2, ...) lower and upper bounds of each varying entry of `params`, by name.
    """

    def __init__(self, interpolator: LibraryInterpolator, problem: Problem) -> None:
        self.ranges = interpolator.ranges
        self._interpolator = interpolator
        self._problem = problem

    def __call__(self, **params: ArrayLike) -> Controller:
        solution = self._problem.attach_inputs(self._interpolator(**params).solution)
        robot = self._problem.task.robot
        if robot is not None:
            fault = check_motion(robot, solution)
            if fault is not None:
                raise BpeError(f"the library has no valid motion for this target: {fault}")
        return Controller.for_robot(solution, robot)


def load_library(library_path: str | os.PathLike[str], trust_code: bool = False) -> MotionLibrary:
    """Load a library that `bpe library` created over some `params`.

    Args:
        library_path: the library's directory, or its `library.npz`.
        trust_code: whether the `bpe_ros.Task` subclass stored with the library may be executed.
    """
    interpolator = load_interpolator(library_path)
    path = Path(library_path).expanduser()
    run = RunDirectory(path.parent if path.is_file() else path)
    settings = load_task_settings(run, trust_code)
    return MotionLibrary(interpolator, create_problem(settings, load_user_code=False))
