"""PNG, JPEG and BMP pictures, and video."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from macstate.core.errors import InputError, optional
from macstate.movie.images.stack import Stack


def picture(path: Path) -> list[Stack]:
    from PIL import Image

    try:
        with Image.open(path) as file:
            shape = (file.height, file.width, 3)[: 2 + _in_colour(file.mode)]
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the limit of 8,192 × 8,192 pixels. Crop or bin it.") from error
    return [Stack(axes="YXS"[: len(shape)], shape=shape, block_dimensions=len(shape), read=partial(_picture, path))]


def _in_colour(mode: str) -> bool:
    return mode[0] not in "1LIFP"


def _picture(path: Path, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    from PIL import Image

    from macstate.movie.images.labels import looks_like_labels

    with Image.open(path) as file:
        if _in_colour(file.mode):
            yield np.asarray(file.convert("RGB"))
            return
        plane = np.asarray(file.getchannel(0) if "A" in file.mode else file)
        # Under a palette, a mask's numbers matter, and a photograph's colours.
        yield np.asarray(file.convert("L")) if file.mode == "P" and not looks_like_labels(plane) else plane


def video(path: Path) -> list[Stack]:
    """A video's frame rate is that of playback, so it gives no frame interval."""
    av = optional("av", "video")
    with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
        if not container.streams.video:
            raise InputError(f"{path} holds no video.")
        stream = container.streams.video[0]
        packets = [packet.is_discard for packet in container.demux(stream) if packet.size]
        if len(packets) < max(stream.frames, 1):
            raise EOFError(f"it breaks off at frame {len(packets)} of {stream.frames}")
        shape = (packets.count(False), stream.height, stream.width, 3)
        deep = stream.format is not None and stream.format.components[0].bits > 8
    read = partial(_video_frames, path, "rgb48le" if deep else "rgb24")
    return [Stack(axes="TYXS", shape=shape, block_dimensions=3, read=read)]


def _video_frames(path: Path, layout: str, numbers: Iterable[int]) -> Iterator[np.ndarray]:
    av = optional("av", "video")
    with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
        frames, passed = container.decode(video=0), 0
        for number in numbers:
            frame = next(islice(frames, number - passed, None), None)
            if frame is None or frame.is_corrupt:
                raise EOFError("it cannot be decoded")
            passed = number + 1
            yield frame.to_ndarray(format=layout)
