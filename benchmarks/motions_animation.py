"""Writes docs/images/motions.gif: the final controllers of some runs, side by side.

python -m benchmarks.motions_animation RUN RUN RUN
"""

import argparse
from pathlib import Path

from PIL import Image

from benchmarks.paths import IMAGE_DIRECTORY
from bpe_ros.app.renderer import IMAGE_SIZE_PX
from bpe_ros.app.watch import DEFAULT_GIF_FILE, watch_run

FRAME_COUNT = 50
COLOR_COUNT = 48
FRAME_DURATION_MS = 60
FINAL_FRAME_DURATION_MS = 1000


def paste_run(frames: list[Image.Image], column_index: int, run_path: Path) -> None:
    """Paste the rightmost panel of the run's `bpe watch` animation into a column of `frames`."""
    gif_path = run_path / DEFAULT_GIF_FILE
    watch_run(run_path, gif_path)
    with Image.open(gif_path) as animation:
        panel_box = (animation.width - IMAGE_SIZE_PX, 0, animation.width, IMAGE_SIZE_PX)
        for frame_index, frame in enumerate(frames):
            animation.seek(frame_index * (animation.n_frames - 1) // (len(frames) - 1))
            frame.paste(animation.crop(panel_box), (column_index * IMAGE_SIZE_PX, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_paths", nargs="+", type=Path, metavar="RUN")
    run_paths = parser.parse_args().run_paths
    frame_size = (len(run_paths) * IMAGE_SIZE_PX, IMAGE_SIZE_PX)
    frames = [Image.new("RGB", frame_size) for _ in range(FRAME_COUNT)]
    for column_index, run_path in enumerate(run_paths):
        paste_run(frames, column_index, run_path)
    quantized_frames = [frame.quantize(COLOR_COUNT, dither=Image.Dither.NONE) for frame in frames]
    quantized_frames[0].save(
        IMAGE_DIRECTORY / "motions.gif",
        save_all=True,
        append_images=quantized_frames[1:],
        duration=[FRAME_DURATION_MS] * (FRAME_COUNT - 1) + [FINAL_FRAME_DURATION_MS],
        loop=0,
    )


if __name__ == "__main__":
    main()
