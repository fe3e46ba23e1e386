"""Objects and meshes for scenes, and robots that are loaded without a task."""

from dataclasses import dataclass
from pathlib import Path

from bpe_ros.robot.loading import load_robot_spec
from bpe_ros.settings.loading import load_settings
from test.support.robots import COLLISION_URDF, EXAMPLES_DIRECTORY, create_task_settings

ROD_RADIUS_M = 0.02
ROD_GEOMETRY = '<cylinder radius="0.02" length="0.35"/>'  # each link's shape in COLLISION_URDF
GROUND = {"box": [9, 9, 0.2], "at": [0, 0, -0.6]}  # its top is at z = -0.5
TABLE = {"box": [3, 3, 0.1], "at": [0, 0, -0.065]}  # both rods overlap it by 5 mm
BALL = {"sphere": 0.03, "mass": 0.1}
WIRE = {"box": [0.001, 0.001, 1], "at": [0.6, 0.2, 0]}  # between home and the default goal


@dataclass(frozen=True)
class StubInterface:
    """The properties of a command interface that `RobotSpec` uses."""

    is_streamed: bool
    has_servo: bool
    default_lag_s: float = 0.0


EFFORT_STUB = StubInterface(is_streamed=True, has_servo=False)
POSITION_STUB = StubInterface(is_streamed=True, has_servo=True, default_lag_s=0.025)
TRAJECTORY_STUB = StubInterface(is_streamed=False, has_servo=True)


def load_robot(command_interface=TRAJECTORY_STUB, **setting_overrides):
    """Return the `RobotSpec` of `create_task_settings(**setting_overrides)`."""
    return load_robot_spec(create_task_settings(**setting_overrides), command_interface)


def load_collision_robot(objects, **setting_overrides):
    """Return the two-link robot with collision shapes, among `objects`."""
    return load_robot(urdf=COLLISION_URDF, objects=objects, **setting_overrides)


def load_example_robot(name, **overrides):
    settings = load_settings(EXAMPLES_DIRECTORY / name / f"{name}.yaml", overrides)
    return load_robot_spec(settings, TRAJECTORY_STUB)


def create_wall(gap, thickness=0.1):
    """Return a wall `gap` m from the forearm at home, on the side of positive joint angles."""
    return {"box": [0.2, thickness, 1], "at": [0.7, ROD_RADIUS_M + gap + thickness / 2, 0]}


def create_box(lower, upper):
    import trimesh

    return trimesh.creation.box(bounds=[lower, upper])


def create_open_box(half_width, bottom_height, rim_height):
    """Return a box mesh without its top face, so all of its vertices are on its convex hull."""
    tub = create_box(
        [-half_width, -half_width, bottom_height], [half_width, half_width, rim_height]
    )
    is_top_face = tub.face_normals[:, 2] >= 0.5
    tub.update_faces(~is_top_face)
    return tub


def write_mesh_object(mesh_filename, mesh=None, **fields):
    """Write a URDF for a mesh file, and `mesh` if there is one. Return the entry of `objects`."""
    if mesh is not None:
        mesh.export(mesh_filename)
    collision = f'<collision><geometry><mesh filename="{mesh_filename}"/></geometry></collision>'
    urdf_path = Path(f"{Path(mesh_filename).stem}.urdf")
    urdf_path.write_text(f'<robot><link name="shell">{collision}</link></robot>')
    return {"urdf": str(urdf_path), **fields}
