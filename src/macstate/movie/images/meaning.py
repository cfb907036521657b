"""What a stack's axes, channels and clock mean. What the file leaves open is said, or refused."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from macstate.core.errors import InputError
from macstate.core.result import Check
from macstate.movie.images.movie import COLOURS, GREY, Movie
from macstate.movie.images.stack import LEAST_SIDE, MOST_FRAMES, MOST_PIXELS, Stack

MOST_UNNAMED_CHANNELS = 4
# Larger pixels were worked out from the dots per inch of a screen or a printer.
_LARGEST_PIXEL_UM = 20
_AXES = "TPCZYXS"


def movies_of(
    stack: Stack, path: Path | None, name: str, axes: str | None, pixel_um: float | None, frame_minutes: float | None
) -> list[Movie]:
    """A movie for each position of the stack."""
    label = str(path or name)
    warnings = list(stack.warnings)
    meant = _stated_axes(stack, axes, label) if axes else _own_axes(stack, label)
    size = dict(zip(meant, stack.shape, strict=True))
    _refuse_size(size.get("T", 1) * size.get("P", 1), size["Y"], size["X"], label)
    if size.get("Z", 1) > 1:
        warnings.append(f"Of {size['Z']} depths only the middle one was used. Project the stack first to use them all.")
    pixel, interval, minutes = pixel_um, frame_minutes, None
    if not pixel and stack.pixel_um:
        pixel = _pixel(stack.pixel_um, warnings)
    if not interval and size.get("T", 1) > 1:
        interval, minutes = _clock(stack, size["T"], warnings)
    movie = Movie(
        name=name,
        path=path,
        channels=_channel_names(stack, size),
        pixel_um=pixel,
        frame_minutes=interval,
        minutes=minutes,
        decisions={},
        checks=[],
        stack=stack,
        axes=meant,
        position=0,
    )
    assumed = not axes and "T" in meant and "T" not in stack.axes
    if assumed:
        _refuse_interleaved(movie, label)
        warnings.append(f"Its {size['T']} planes are not named, and were taken as time. If they are not, give --axes.")
    if movie.channels == COLOURS and _is_grey(movie):
        movie = replace(movie, channels=[GREY])
    decisions = {
        "axes": meant,
        "axes_from": "option" if axes else "assumed" if assumed else "file",
        "shape": list(stack.shape),
        "channels": movie.channels,
        "pixel_um": pixel,
        "pixel_um_from": "option" if pixel_um else "file" if pixel else None,
        "frame_minutes": interval,
        "frame_minutes_from": "option" if frame_minutes else "file" if interval else None,
    }
    checks = [Check("Image", "pass", _description(movie)), *(Check("Image", "warn", f"{name}: {w}") for w in warnings)]
    names = _position_names(stack, name, size.get("P", 1))
    return [replace(movie, name=own, position=at, decisions=decisions, checks=checks) for at, own in enumerate(names)]


def _seen(stack: Stack) -> str:
    return ", ".join(
        f"{'?' if axis == 'Q' else axis} = {size}" for axis, size in zip(stack.axes, stack.shape, strict=True)
    )


def _own_axes(stack: Stack, label: str) -> str:
    """Axes of one plane play no part, and are left as Q."""
    size = dict(zip(stack.axes, stack.shape, strict=True))
    axes = "".join(axis if n > 1 or axis in "YX" else "-" for axis, n in zip(stack.axes, stack.shape, strict=True))
    unnamed = [n for axis, n in zip(axes, stack.shape, strict=True) if axis == "Q"]
    short = axes.replace("-", "")
    if len(unnamed) == 1 and "T" not in axes and unnamed[0] > MOST_UNNAMED_CHANNELS:
        axes = axes.replace("Q", "T")
    elif unnamed:
        guesses = [short.replace("Q", first, 1).replace("Q", second, 1) for first, second in ("TC", "CT")]
        examples = " or ".join(guess for guess in guesses if len(set(guess)) == len(guess) and "Q" not in guess)
        raise InputError(
            f"{label} does not say what its axes are ({_seen(stack)}). Give --axes with a letter for each, from "
            f"T (time), C (channel), P (position), Z (depth), Y and X{examples and ', such as ' + examples}."
        )
    elif "Z" in axes and "T" not in axes:
        raise InputError(
            f"{label} calls its {size['Z']} planes depths ({_seen(stack)}), as time is often saved. If they are time "
            f"points, give --axes {short.replace('Z', 'T')}. If they are depths, give --axes {short}."
        )
    return axes.replace("-", "Q")


def _stated_axes(stack: Stack, axes: str, label: str) -> str:
    """The user may leave out the axes of one plane, and that of colour."""
    axes = axes.strip().upper()
    everything = range(len(stack.shape))
    long = [at for at in everything if stack.shape[at] > 1]
    choices = [everything, long, [at for at in long if stack.axes[at] != "S"]]
    named = next((choice for choice in choices if len(choice) == len(axes)), None)
    if named is not None:
        letters = dict(zip(named, axes, strict=True))
        meant = "".join(letters.get(at, "S" if at in long else "Q") for at in everything)
        inner = meant[len(meant) - stack.block_dimensions :]
        sound = set(axes) <= set(_AXES) and len(set(axes)) == len(axes)
        if sound and 0 <= inner.find("Y") < inner.find("X") and meant.count("S") == inner.count("S") <= 1:
            return meant
    raise InputError(
        f"--axes {axes} does not fit {label}, which has {_seen(stack)}. Give one letter for each, in that order, from "
        "T (time), C (channel), P (position), Z (depth), Y, X and S (colour)."
    )


def _refuse_size(frames: int, rows: int, columns: int, label: str) -> None:
    if not 0 < frames <= MOST_FRAMES:
        raise InputError(f"{label} has {frames:,} frames, and from 1 to {MOST_FRAMES:,} are read at once.")
    if rows * columns > MOST_PIXELS:
        raise InputError(
            f"{label} has frames of {rows:,} × {columns:,} pixels, and the limit is {MOST_PIXELS:,} pixels "
            "(8,192 × 8,192). Crop or bin it, or give its tiles one by one."
        )
    if min(rows, columns) < LEAST_SIDE:
        raise InputError(
            f"{label} has frames of {rows} × {columns} pixels, too small to hold a cell. If its axes were misread, "
            "give --axes."
        )


def _refuse_interleaved(movie: Movie, label: str) -> None:
    """In time, each plane is most like the next. Among interleaved channels it is most like the next of its own."""
    first = range(min(movie.n_frames, 2 * MOST_UNNAMED_CHANNELS + 1))
    step = max(movie.shape) // 256 + 1
    planes = np.nan_to_num([frame[0, ::step, ::step] for frame in movie.frames([0], first)]).astype(float)
    planes = planes[np.ptp(planes, axis=(1, 2)) > 0]
    change = [np.abs(planes[lag:] - planes[:-lag]).mean(axis=(1, 2)) for lag in range(1, len(planes) // 2 + 1)]
    for period, own in enumerate(change[1:], 2):
        if own.max() < 0.6 * np.median(change[0]):
            raise InputError(
                f"{label} does not name its axes, and its planes repeat every {period}, as interleaved channels do. "
                "In Fiji, use Image > Hyperstacks > Stack to Hyperstack. If they are all time points, give --axes TYX."
            )


def _is_grey(movie: Movie) -> bool:
    colours = next(movie.frames(range(3), [0]))[:, ::4, ::4].astype(np.float32)
    # A blank first frame says nothing about the others.
    return bool(np.ptp(colours, axis=0).max() < 0.02 * np.ptp(colours))


def _channel_names(stack: Stack, size: dict[str, int]) -> list[str]:
    if size.get("S", 1) >= 3 and "C" not in size:
        return COLOURS
    count = size.get("C", 1)
    return _distinct(stack.channels, count) or list(map(str, range(count)))


def _position_names(stack: Stack, name: str, count: int) -> list[str]:
    if count == 1:
        return [name]
    return [f"{name}_{own}" for own in _distinct(stack.positions, count) or range(count)]


def _distinct(names: list[str], count: int) -> list[str]:
    return names if len(names) == len(set(filter(None, names))) == count else []


def _pixel(sides: tuple[float, float], warnings: list[str]) -> float | None:
    if not all(0 < side <= _LARGEST_PIXEL_UM for side in sides):
        return None
    if not np.isclose(*sides, rtol=0.01):
        warnings.append(f"Its pixels are not square ({sides[0]:g} × {sides[1]:g} µm), so no pixel size was taken.")
        return None
    return float(sides[1])


def _clock(stack: Stack, frames: int, warnings: list[str]) -> tuple[float | None, np.ndarray | None]:
    """Time stamps say what happened, and so come before the interval that was planned."""
    planned = stack.frame_minutes if stack.frame_minutes and 0 < stack.frame_minutes < np.inf else None
    if stack.stamps is None or len(stack.stamps) != frames or np.isfinite(stack.stamps).sum() < 2:
        return planned, None
    taken = np.flatnonzero(np.isfinite(stack.stamps))  # A frame that was dropped has no stamp.
    stamps = np.interp(range(frames), taken, stack.stamps[taken])
    steps = np.diff(stamps)
    if not (steps > 0).all():
        instead = f"the planned {planned:g} min between frames was used" if planned else "give --frame-minutes"
        warnings.append(f"Its time stamps do not rise at frame {np.argmin(steps > 0) + 1}: {instead}.")
        return planned, None
    usual = float(np.median(steps))
    if np.abs(steps - usual).max() > 0.25 * usual:
        odd = int(np.abs(steps - usual).argmax())
        warnings.append(f"Frames are {usual:.3g} min apart, but frame {odd + 1} comes after {steps[odd]:.3g} min.")
        return usual, stamps - stamps[0]
    return planned if planned and np.isclose(planned, steps.mean(), rtol=0.005) else float(steps.mean()), None


def _description(movie: Movie) -> str:
    parts = [f"{movie.n_frames:,} frame{'s' * (movie.n_frames > 1)} of {movie.shape[0]} × {movie.shape[1]} pixels"]
    if len(movie.channels) > 1:
        parts.append(f"channels {movie.channel_list()}")
    parts.append(f"{movie.pixel_um:.4g} µm a pixel" if movie.pixel_um else "no pixel size")
    if movie.n_frames > 1:
        parts.append(f"{movie.frame_minutes:.4g} min a frame" if movie.frame_minutes else "no frame interval")
    return f"{movie.name} was read as {movie.axes.replace('Q', '')}: {'; '.join(parts)}."
