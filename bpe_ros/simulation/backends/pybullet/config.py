"""The configuration of the PyBullet backend."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PyBulletConfig:
    """Batch sizes and contact parameters.

    Attributes:
        max_batch_joint_count: the maximum of episodes x joints in a batch. More is slower.
        min_batch_size: the lower bound on the episode limit, which is one SIMD block of the drives.
        contact_batch_size: the episode limit with contact, where each episode needs a client.
        joints_per_base: the maximum number of joints of the robot copies that share one base. Fewer
            would need more calls into PyBullet, and more would be no faster.
        max_cached_world_count: the number of worlds without contact that are kept for reuse.
        gear_error_reduction: the fraction of a mimic joint's error that is corrected in a step.
        contact_solver_iterations: the number of solver iterations in each physics step.
        rolling_friction_m: the lever arm of a free object's rolling and spinning friction.
        string_phase_per_step_rad: the natural frequency of a taut string times the physics step.
            Twice this value is unstable.
        max_moving_triangle_count: the maximum number of triangles in a moving concave mesh. Each
            triangle becomes a convex shape.
        min_hull_fill_ratio: the fraction of its convex hull that a link's mesh must fill to be
            replaced by the hull.
    """

    max_batch_joint_count: int = 256
    min_batch_size: int = 8
    contact_batch_size: int = 16
    joints_per_base: int = 32
    max_cached_world_count: int = 8
    gear_error_reduction: float = 0.2
    contact_solver_iterations: int = 20
    rolling_friction_m: float = 1e-3
    string_phase_per_step_rad: float = 0.7
    max_moving_triangle_count: int = 5000
    min_hull_fill_ratio: float = 0.5


DEFAULT_PYBULLET_CONFIG = PyBulletConfig()
