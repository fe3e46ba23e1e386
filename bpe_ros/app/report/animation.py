"""Projects a skeleton to the SVG paths that the template `animation.html` animates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.app.keyframes import FINAL_PAUSE_S
from bpe_ros.app.skeleton import Skeleton, create_skeleton
from bpe_ros.core.arrays import Array
from bpe_ros.storage.preview import EpisodePreview

IMAGE_SIZE_PX = 300
MARGIN_PX = 30
MIN_VIEW_EXTENT_M = 1e-9  # avoids a division by zero
BONE_WIDTH_PX = 6
WIDE_VIEW_BONE_WIDTH_PX = 3  # with free bodies, whose paths enlarge the view
OBLIQUE_VIEW = np.array([[0.82, 0.57, 0.0], [-0.17, 0.24, 0.96]]).T  # from the side, slightly above


@dataclass(frozen=True)
class AnimatedEpisode:
    """The SVG path data of one episode. A frame list has one path per frame, or one if static.

    Attributes:
        object_frames: a frame list for the strings, if there are any, and one for each object.
    """

    caption: str
    robot_frames: list[str]
    object_frames: list[list[str]]
    trail_path: str


@dataclass(frozen=True)
class Animation:
    """Episodes that are displayed side by side, at one scale.

    Attributes:
        marker_points: the (x, y) position of each marker, in pixels.
        period_s: the duration of one repetition, including the pause at the end.
        slowdown: the playback duration divided by the episode duration.
    """

    episodes: list[AnimatedEpisode]
    floor_path: str
    marker_points: list[list[float]]
    period_s: float
    slowdown: float
    color: str
    line_width_px: int
    size_px: int = IMAGE_SIZE_PX


@dataclass(frozen=True, eq=False)
class _Projection:
    """A parallel projection by a (3, 2) `view` matrix, with `center` in the middle of the image."""

    view: Array
    center: Array
    pixels_per_meter: float

    @classmethod
    def from_skeleton(cls, skeleton: Skeleton) -> Self:
        view = OBLIQUE_VIEW
        if skeleton.normal_axis is not None:
            view = np.delete(np.eye(3), skeleton.normal_axis, axis=1)
        points = skeleton.visible_points @ view
        lower = points.min(axis=0)
        upper = points.max(axis=0)
        scale = (IMAGE_SIZE_PX - 2 * MARGIN_PX) / max((upper - lower).max(), MIN_VIEW_EXTENT_M)
        return cls(view=view, center=(lower + upper) / 2, pixels_per_meter=scale)

    def project_points(self, points: Array) -> Array:
        """Return the (..., 2) pixels of (..., 3) `points`. The y axis of SVG points down."""
        offsets = self.pixels_per_meter * (points @ self.view - self.center)
        return IMAGE_SIZE_PX / 2 + offsets * (1, -1)

    def format_path(self, polylines: Array) -> str:
        """Return the SVG path data of (lines, points, 3) `polylines`."""
        commands = []
        for polyline in self.project_points(polylines):
            commands.append("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in polyline))
        return "".join(commands)


def create_animation(preview: EpisodePreview, color: str) -> Animation:
    """Return the animation of the episodes of `preview`, with the robot in `color`."""
    skeleton = create_skeleton(preview)
    projection = _Projection.from_skeleton(skeleton)
    keyframes = skeleton.keyframes
    episodes = [
        _animate_episode(skeleton, projection, index, episode.label)
        for index, episode in enumerate(preview.episodes)
    ]
    return Animation(
        episodes=episodes,
        floor_path=projection.format_path(skeleton.floor),
        marker_points=projection.project_points(preview.markers).tolist(),
        period_s=keyframes.playback_duration_s + FINAL_PAUSE_S,
        slowdown=keyframes.playback_duration_s / keyframes.episode_duration_s,
        color=color,
        line_width_px=WIDE_VIEW_BONE_WIDTH_PX if preview.scene.free_body_names else BONE_WIDTH_PX,
    )


def _animate_episode(
    skeleton: Skeleton, projection: _Projection, episode_index: int, caption: str
) -> AnimatedEpisode:
    keyframes = skeleton.keyframes
    pause_frame_count = round(keyframes.frame_count * FINAL_PAUSE_S / keyframes.playback_duration_s)

    def format_frames(segments: Array) -> list[str]:
        paths = [projection.format_path(frame) for frame in segments[episode_index]]
        return paths + [paths[-1]] * pause_frame_count

    object_frames = []
    for segments in (skeleton.strings, *skeleton.outlines.values()):
        if segments.size:
            frames = format_frames(segments)
            is_static = len(set(frames)) == 1
            object_frames.append(frames[:1] if is_static else frames)
    trail_polylines = skeleton.trails[episode_index, None]  # (1, frames, 3)
    return AnimatedEpisode(
        caption=caption,
        robot_frames=format_frames(skeleton.bones),
        object_frames=object_frames,
        trail_path=projection.format_path(trail_polylines),
    )
