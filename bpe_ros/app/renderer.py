"""Renders a preview with PyBullet: in its GUI, or as a GIF."""

import itertools
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bpe_ros.app import colors
from bpe_ros.app.keyframes import FINAL_PAUSE_S
from bpe_ros.app.skeleton import Skeleton, create_skeleton
from bpe_ros.core.arrays import Array
from bpe_ros.simulation.pybullet_client import PyBulletClient, pybullet
from bpe_ros.simulation.rendering import VisualModel
from bpe_ros.storage.preview import EpisodePreview

IMAGE_SIZE_PX = 280  # the width and height of each episode's panel in the GIF
FIELD_OF_VIEW_DEG = 26
CAMERA_DISTANCE_RATIO = 3  # the camera's distance divided by the skeleton's extent
MARKER_DISTANCE_RATIO = 120  # the camera's distance divided by a marker's radius
GUI_ZOOM = 2.5  # the GUI's camera has a wider field of view
LIGHT_DIRECTION = (1, -3, 2)
MARKER_RGBA = (0.8, 0.2, 0.3, 1)
GUI_TRAIL_RGB = (0.9, 0.5, 0.1)
FLOOR_COLOR = "#d3d9e1"


@dataclass(frozen=True)
class _CameraAngles:
    yaw_deg: float
    pitch_deg: float


CAMERA_ANGLES_BY_NORMAL_AXIS = {
    0: _CameraAngles(yaw_deg=90.0, pitch_deg=0.0),
    1: _CameraAngles(yaw_deg=0.0, pitch_deg=0.0),
    2: _CameraAngles(yaw_deg=0.0, pitch_deg=-89.9),  # the view matrix is singular at -90
    None: _CameraAngles(yaw_deg=50.0, pitch_deg=-20.0),
}


class _Camera:
    """A perspective camera whose view contains all frames of a skeleton."""

    def __init__(self, skeleton: Skeleton) -> None:
        points = skeleton.visible_points
        self.target = (points.min(axis=0) + points.max(axis=0)) / 2
        self.distance = CAMERA_DISTANCE_RATIO * skeleton.extent_m
        self.angles = CAMERA_ANGLES_BY_NORMAL_AXIS[skeleton.normal_axis]
        self.view_matrix = pybullet.computeViewMatrixFromYawPitchRoll(
            cameraTargetPosition=self.target,
            distance=self.distance,
            yaw=self.angles.yaw_deg,
            pitch=self.angles.pitch_deg,
            roll=0,
            upAxisIndex=2,
        )
        self.projection_matrix = pybullet.computeProjectionMatrixFOV(
            fov=FIELD_OF_VIEW_DEG, aspect=1, nearVal=self.distance / 10, farVal=self.distance * 3
        )

    def project_points(self, points: Array) -> list[float]:
        """Return the pixels of (points, 3) `points`, as the flat list that Pillow takes."""
        homogeneous_points = np.column_stack([points, np.ones(len(points))])
        camera_points = homogeneous_points @ np.reshape(self.view_matrix, (4, 4))
        clip_points = camera_points @ np.reshape(self.projection_matrix, (4, 4))
        normalized_points = clip_points[:, :2] / clip_points[:, 3:] * (1, -1)  # image y points down
        return (IMAGE_SIZE_PX / 2 * (1 + normalized_points)).ravel().tolist()


class _PreviewWorld:
    """A PyBullet world with the visual shapes and the markers of a preview."""

    def __init__(self, preview: EpisodePreview, connection_mode: int) -> None:
        self.client = PyBulletClient(connection_mode)
        self.skeleton = create_skeleton(preview)
        self.camera = _Camera(self.skeleton)
        self.visual_model = VisualModel(self.client, preview.scene, self.skeleton.outlines)
        marker_shape = self.client.createVisualShape(
            pybullet.GEOM_SPHERE,
            radius=self.camera.distance / MARKER_DISTANCE_RATIO,
            rgbaColor=MARKER_RGBA,
        )
        for marker in preview.markers:
            self.client.createMultiBody(baseVisualShapeIndex=marker_shape, basePosition=marker)

    def set_frame(self, episode_index: int, frame_index: int) -> None:
        keyframes = self.skeleton.keyframes
        index = (episode_index, frame_index)
        self.visual_model.set_configuration(keyframes.positions[index], keyframes.poses[index])


def format_caption(preview: EpisodePreview, episode_index: int) -> str:
    source = "recorded" if preview.is_recorded else "simulated"
    return f"{preview.episodes[episode_index].label}, {source}"


def show_in_gui(preview: EpisodePreview) -> None:
    """Repeat the last episode of `preview` in a window, until the user closes it."""
    world = _PreviewWorld(preview, pybullet.GUI)
    camera = world.camera
    keyframes = world.skeleton.keyframes
    world.client.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0)
    world.client.resetDebugVisualizerCamera(
        camera.distance / GUI_ZOOM, camera.angles.yaw_deg, camera.angles.pitch_deg, camera.target
    )
    with suppress(pybullet.error):  # raised once the window is closed
        for start, end in itertools.pairwise(world.skeleton.trails[-1]):
            world.client.addUserDebugLine(start, end, GUI_TRAIL_RGB)
        while True:
            for frame_index in range(keyframes.frame_count):
                world.set_frame(-1, frame_index)
                time.sleep(keyframes.frame_period_s)
            time.sleep(FINAL_PAUSE_S)


def write_gif(preview: EpisodePreview, path: Path) -> None:
    """Write an animation of the episodes of `preview`, side by side."""
    world = _PreviewWorld(preview, pybullet.DIRECT)
    keyframes = world.skeleton.keyframes
    frame_size = (len(preview.episodes) * IMAGE_SIZE_PX, IMAGE_SIZE_PX)
    frames = [Image.new("RGB", frame_size) for _ in range(keyframes.frame_count)]
    for episode_index in range(len(preview.episodes)):
        caption = format_caption(preview, episode_index)
        for frame_index, frame in enumerate(frames):
            image = _render_image(world, episode_index, frame_index, caption)
            frame.paste(image, (episode_index * IMAGE_SIZE_PX, 0))
    world.client.close()
    durations_ms = [1000 * keyframes.frame_period_s] * (len(frames) - 1) + [1000 * FINAL_PAUSE_S]
    frames[0].save(
        path, "GIF", save_all=True, append_images=frames[1:], duration=durations_ms, loop=0
    )


def _render_image(
    world: _PreviewWorld, episode_index: int, frame_index: int, caption: str
) -> Image.Image:
    """Render one frame of one episode. Bones are drawn only if a visual shape is missing."""
    skeleton = world.skeleton
    project_points = world.camera.project_points
    image = Image.new("RGB", (IMAGE_SIZE_PX, IMAGE_SIZE_PX), "white")
    canvas = ImageDraw.Draw(image)
    for line in skeleton.floor:
        canvas.line(project_points(line), FLOOR_COLOR)
    if not world.visual_model.is_complete:
        for bone in skeleton.bones[episode_index, frame_index]:
            canvas.line(project_points(bone), colors.BLUE, width=5)
    world.set_frame(episode_index, frame_index)
    _paste_bodies(world, image)
    for string in skeleton.strings[episode_index, frame_index]:
        canvas.line(project_points(string), colors.BLACK)
    trail = skeleton.trails[episode_index, : frame_index + 1]
    canvas.line(project_points(trail), colors.ORANGE, width=2)
    canvas.text((10, 8), caption, fill=colors.BLACK, font_size=15)
    return image


def _paste_bodies(world: _PreviewWorld, image: Image.Image) -> None:
    """Render PyBullet's bodies over `image`, without their background."""
    _, _, rgba_pixels, _, body_ids = world.client.getCameraImage(
        IMAGE_SIZE_PX,
        IMAGE_SIZE_PX,
        world.camera.view_matrix,
        world.camera.projection_matrix,
        lightDirection=LIGHT_DIRECTION,
    )
    mask = Image.fromarray(np.reshape(body_ids, image.size) >= 0)  # the background's id is -1
    bodies = Image.frombytes("RGBA", image.size, bytes(rgba_pixels)).convert("RGB")
    image.paste(bodies, mask=mask)
