"""The tolerances and thresholds of the collision check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeshConfig:
    """How a mesh is decomposed into solids.

    Attributes:
        convexity_tolerance_m: the maximum depth of a convex component's triangles inside its hull.
        max_convex_triangles: the maximum triangle count of a convex component. A larger component
            is faster to query through a `BoxTree`.
        max_convex_components: the component count above which a mesh is treated as concave.
        max_opening_fraction: the maximum area of the openings of a closed surface, as a fraction of
            the surface's area.
        min_enclosure_depth_m: the depth inside a hull beyond which a point is enclosed.
    """

    convexity_tolerance_m: float = 1e-4
    max_convex_triangles: int = 2000
    max_convex_components: int = 64
    max_opening_fraction: float = 0.1
    min_enclosure_depth_m: float = 0.005


@dataclass(frozen=True)
class MeshSizeConfig:
    """The plausible sizes of a mesh. A ratio is the mesh's longest side over the robot's size.

    Attributes:
        min_robot_size_m: the lower bound of the estimated size of a robot.
        max_travel_m: the longest prismatic range that adds to the robot's size. A longer range is a
            placeholder.
        max_size_ratio: the maximum ratio of a mesh without a `scale` attribute.
        max_confirmed_link_ratio: the maximum ratio of a moving link's mesh, even with a `scale`
            attribute, since exporters write `1 1 1` by default.
        min_size_ratio: the minimum ratio of any mesh. The default is twice the ratio of a
            robot-sized mesh with a `scale` of 0.001.
        min_object_size_m: the minimum size of the mesh of an object or a fixed link.
    """

    min_robot_size_m: float = 0.5
    max_travel_m: float = 10.0
    max_size_ratio: float = 10.0
    max_confirmed_link_ratio: float = 50.0
    min_size_ratio: float = 0.002
    min_object_size_m: float = 0.005


@dataclass(frozen=True)
class SeparationConfig:
    """The search for a translation that separates two shapes.

    Attributes:
        initial_length_m: the initial length of the translation.
        length_growth_factor: the factor on the length in each iteration, until the shapes are
            separated.
        refinement_steps_rad: the approximate angles by which the direction is then varied.
    """

    initial_length_m: float = 0.004
    length_growth_factor: float = 1.3
    refinement_steps_rad: tuple[float, ...] = (0.3, 0.15, 0.07, 0.03)


DEFAULT_MESH_CONFIG = MeshConfig()
DEFAULT_MESH_SIZE_CONFIG = MeshSizeConfig()
DEFAULT_SEPARATION_CONFIG = SeparationConfig()


@dataclass(frozen=True)
class CollisionConfig:
    """The distance thresholds and tolerances of the collision check.

    Attributes:
        collision_distance_m: the distance below which two shapes collide.
        initial_contact_distance_m: the distance at home below which a pair starts in contact.
        approach_tolerance_m: the allowed decrease in distance of a pair that starts in contact.
        max_self_overlap_tolerance_m: the maximum allowed decrease in distance of two links that
            overlap at home.
        saturation_margin_m: the margin above the value at which a signed distance saturates.
        permanent_contact_sample_count: the number of configurations that are sampled to test
            whether a pair can separate.
        min_hull_fill_ratio: the fill ratio from which a moving link's mesh is replaced by its
            convex hull, which is faster to query.
    """

    collision_distance_m: float = 0.002
    initial_contact_distance_m: float = 0.004
    approach_tolerance_m: float = 0.0005
    max_self_overlap_tolerance_m: float = 0.01
    saturation_margin_m: float = 1e-6
    permanent_contact_sample_count: int = 64
    min_hull_fill_ratio: float = 0.9
    mesh: MeshConfig = DEFAULT_MESH_CONFIG
    mesh_size: MeshSizeConfig = DEFAULT_MESH_SIZE_CONFIG
    separation: SeparationConfig = DEFAULT_SEPARATION_CONFIG


DEFAULT_COLLISION_CONFIG = CollisionConfig()
