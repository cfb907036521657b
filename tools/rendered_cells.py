"""Fields of made-up macrophages: their labels, and their optical thickness in radians."""

import numpy as np
from scipy import ndimage

from macstate.core.compiled import kernel
from macstate.movie.segmentation.filters import borders, resized

KINDS = ("round", "skirted", "spread", "spindle", "bipolar", "stellate")


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng, shape, grain):
    """Noise of unit variance whose features are about `grain` pixels wide."""
    coarse = rng.standard_normal([int(side / max(grain / 1.5, 1)) + 2 for side in shape], np.float32)
    field = resized(ndimage.gaussian_filter(coarse, min(0.4 * grain, 0.8)), shape)
    return field / field.std()


@kernel
def _paint(claims, labels, domes, label, discs, dome):
    """A cell is a union of discs (row, column, radius). Where cells overlap, the one that reaches deeper wins."""
    y, x, long, short, angle, height = dome
    for row, column, radius in discs:
        for i in range(max(int(row - radius), 0), min(int(row + radius) + 2, labels.shape[0])):
            for j in range(max(int(column - radius), 0), min(int(column + radius) + 2, labels.shape[1])):
                depth = radius - np.sqrt((i - row) ** 2 + (j - column) ** 2)
                if depth > claims[i, j]:
                    claims[i, j] = depth
                    if labels[i, j] != label:
                        labels[i, j] = label
                        along = ((i - y) * np.sin(angle) + (j - x) * np.cos(angle)) / long
                        across = ((i - y) * np.cos(angle) - (j - x) * np.sin(angle)) / short
                        r2 = along**2 + across**2
                        domes[0, i, j] = np.sqrt(max(1 - r2, 0)) * height
                        domes[1, i, j] = np.exp(-1.5 * r2) * height
                        domes[2, i, j] = np.sqrt(r2)


def _arm(rng, angle, length, base, tip, bulb=0.0):
    """A bent arm that narrows from `base` to `tip`, in units of the cell's radius."""
    along = np.linspace(0, 1, int(length * 14) + 4)
    heading = angle + rng.normal(0, 0.35) * along + rng.normal(0, 0.15) * np.sin(rng.uniform(3, 9) * along)
    path = np.cumsum([np.sin(heading), np.cos(heading)], axis=1) * length / len(along)
    radius = tip + (base - tip) * np.exp(-along * rng.uniform(1.5, 2 + 1.5 * length))
    return np.c_[path.T, radius + bulb * np.exp(-(((1 - along) * length / 0.35) ** 2))]


def _body(rng, long, short, angle, rough):
    """Discs along spokes, which fill an ellipse with a wavy edge."""
    turn = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    waves = np.arange(2, 9)[:, None]
    wobble = (rng.normal(0, rough, (7, 1)) / (waves - 1) ** 0.7 * np.cos(waves * turn + rng.uniform(0, 7, (7, 1)))).sum(
        0
    )
    edge = (long * np.cos(turn) + 1j * short * np.sin(turn)) * np.exp(wobble + 1j * angle)
    rings = [(edge * (1 - share * short / np.abs(edge).clip(short)), share * short) for share in (0.3, 0.62)]
    return np.vstack([[0, 0, 0.9 * short], *(np.c_[at.imag, at.real, np.full(28, radius)] for at, radius in rings)])


def _shape(rng, kind):
    """A cell's discs and the dome over its nucleus, and whether that dome is a ball with steep sides."""
    angle, u = rng.uniform(0, 2 * np.pi), rng.uniform
    arms = []
    if kind == "round":
        short = u(0.62, 0.9)
        long = short * u(1, 1.25)
        body, dome = _body(rng, long, short, angle, 0.025), (long, short, u(0.7, 1.3))
        arms = [_arm(rng, u(0, 7), u(1, 2.2), 0.2, u(0.04, 0.09)) for _ in range(rng.poisson(0.5))]
    elif kind == "skirted":
        body, dome = _body(rng, u(0.9, 1.3), u(0.75, 1), angle, 0.14), (u(0.55, 0.8), u(0.5, 0.65), u(0.5, 1.1))
        arms = [_arm(rng, u(0, 7), u(1.1, 1.7), 0.35, 0.05) for _ in range(rng.poisson(1.5))]
    elif kind == "spread":
        short = u(0.9, 1.55)
        long = short * u(1, 1.6)
        body, dome = (
            _body(rng, long, short, angle, u(0.04, 0.2)),
            (long * u(0.5, 0.85), short * u(0.5, 0.85), u(0.08, 0.4)),
        )
        arms = [_arm(rng, u(0, 7), long * u(1.2, 2), 0.6, 0.06) for _ in range(rng.poisson(0.6))]
    elif kind == "stellate":
        body, dome = _body(rng, u(0.7, 1.1), u(0.55, 0.8), angle, 0.1), (u(0.7, 1), u(0.55, 0.75), u(0.2, 0.9))
        turns = angle + np.linspace(0, 2 * np.pi, rng.integers(3, 7), endpoint=False)
        arms = [
            _arm(rng, t + u(-0.5, 0.5), u(1.1, 3), u(0.4, 0.8), u(0.03, 0.14), u(0, 0.25) * (u() < 0.3)) for t in turns
        ]
    else:
        thin = kind == "bipolar"
        long, short = (u(0.8, 1.4), u(0.45, 0.7)) if thin else (u(1, 1.9), u(0.4, 0.8))
        body, dome = (
            _body(rng, long, short, angle, 0.05),
            (long * u(0.8, 1.1), short, u(0.5, 1.2) if thin else u(0.2, 0.8)),
        )
        for turn in (0, np.pi)[: 1 + (u() < 0.8)]:
            length, tip = (u(2, 7.5), u(0.06, 0.17)) if thin else (long * u(1.2, 2.3), u(0.04, 0.3))
            arms.append(_arm(rng, angle + turn + rng.normal(0, 0.2), length, short, tip, u(0, 0.35) * (u() < 0.5)))
    shift = rng.normal(0, 0.17, 2) * (kind in ("skirted", "spread"))
    ball = kind in ("round", "skirted") or (kind != "spread" and dome[2] > 0.6)
    return np.vstack([body, *arms]), np.array([*shift, *dome[:2], angle, dome[2]]), ball


def _centres(rng, side, radius):
    """Scattered cells, or colonies in which each is pressed against an earlier one."""
    count = min(rng.poisson(rng.choice([0.02, 0.1, 0.15, 0.2, 0.27, 0.36, 0.55]) * (side / radius) ** 2 / np.pi), 500)
    clumping, centres = rng.choice([0.05, 0.3, 0.6, 0.85]), np.zeros(0, complex)
    for _ in range(2 * count):
        at = complex(*rng.uniform(-radius / 2, side + radius / 2, 2))
        if len(centres) and rng.random() < clumping:
            at = rng.choice(centres) + radius * rng.uniform(1.3, 2.1) * np.exp(1j * rng.uniform(0, 7))
        if len(centres) < count and np.abs(centres - at).min(initial=np.inf) > 1.3 * radius:
            centres = np.r_[centres, at]
    return centres


def field(rng, side, diameter):
    """Labels and optical thickness."""
    shape, radius = (side, side), diameter / 2
    claims, labels, domes = np.zeros(shape), np.zeros(shape, np.int32), np.zeros((3, *shape), np.float32)
    mix, balls = rng.dirichlet([0.9, 0.5, 0.8, 0.6, 0.5, 0.5]), [False]
    for label, centre in enumerate(_centres(rng, side, radius), 1):
        discs, dome, ball = _shape(rng, rng.choice(KINDS, p=mix))
        size, at = radius * np.exp(rng.normal(0, 0.13)), [centre.real, centre.imag]
        discs, dome[:4] = discs * size + [*at, 0], dome[:4] * size + [*at, 0, 0]
        discs[:, 2] = np.maximum(discs[:, 2], 0.75)
        _paint(claims, labels, domes, label, discs, dome)
        balls.append(ball)
    bend = [smooth_noise(rng, shape, radius * rng.uniform(0.4, 1)) * radius * rng.uniform(0.01, 0.06) for _ in shape]
    rows, columns = np.clip(np.rint(np.indices(shape) + np.array(bend)), 0, side - 1).astype(int)
    labels, domes = labels[rows, columns], domes[:, rows, columns]
    dome = np.where(np.array(balls)[labels], domes[0], domes[1])
    nuclei = (domes[2] < rng.uniform(0.4, 0.7)) & (labels > 0)
    return labels, _thickness(rng, labels, dome, domes[2], nuclei, radius)


def _thickness(rng, labels, dome, reach, nuclei, radius):
    def each(low, high):
        return rng.uniform(low, high, labels.max() + 1).astype(np.float32)[labels]

    def grain(size):
        return smooth_noise(rng, labels.shape, size * radius)

    cells, u = labels > 0, rng.uniform
    depth = (ndimage.distance_transform_edt(cells & ~borders(labels)) + u(0.3, 0.9)) / radius
    body = np.exp(-(reach**2) * u(0.3, 1))
    cytoplasm = body * np.where(nuclei, u(0.15, 1), 1)
    narrow = np.exp(-3 * ndimage.maximum_filter(depth * cells, int(radius / 2) | 1))
    sheet = log_uniform(rng, 0.025, 0.1) * each(0.6, 1.5) + u(0.05, 0.45) * narrow
    thickness = sheet * np.minimum(depth / 0.12, 1) + dome * np.minimum(depth / u(0.15, 0.45), 1) ** 0.5
    thickness += u(0, 0.09) * each(0, 1.5) * np.exp(-((depth / 0.22) ** 2)) * np.maximum(grain(u(0.2, 0.5)), 0)
    thickness += (log_uniform(rng, 0.008, 0.06) * each(0.4, 1.6) * (cytoplasm + 0.15 + dome)) * grain(u(0.1, 0.25))
    thickness += u(0, 0.05) * (body + dome) * grain(u(0.3, 0.6))
    thickness += u(0, 0.3) * each(0, 1) ** 2 * cytoplasm * np.maximum(grain(u(0.1, 0.2)) - 1, 0)
    thickness *= 1 - u(0, 0.7) * each(0, 1) ** 3 * cytoplasm * (grain(u(0.25, 0.5)) > 1.2)
    thickness += nuclei * (u(-0.05, 0.04) + u(0, 0.12) * (grain(0.3) > 1.3))
    return ndimage.gaussian_filter((np.maximum(thickness, 0.005) * cells).astype(np.float32), 0.55)


def debris(rng, shape, diameter):
    """Specks, and now and then a scratch: thickness that is no cell."""
    specks = np.zeros(shape, np.float32)
    for size in (0.03, 0.06, 0.11):
        dots = np.zeros(shape, np.float32)
        count = min(rng.poisson(rng.choice([0, 0.3, 1, 4]) * dots.size / diameter**2 * 0.0012 / size), 300)
        dots[tuple(rng.integers(shape, size=(count, 2)).T)] = rng.uniform(0.05, 0.6, count)
        specks += ndimage.gaussian_filter(dots, size * diameter) * 2 * np.pi * max(size * diameter, 0.4) ** 2
    if rng.random() < 0.15:
        specks += rng.uniform(-0.2, 0.2) * np.exp(-((line(rng, shape) / rng.uniform(0.7, 2.5)) ** 2))
    return specks


def line(rng, shape):
    """The signed distance from a random, slightly bent line."""
    angle, (rows, columns) = rng.uniform(0, 7), np.indices(shape) - rng.uniform(0, shape)[:, None, None]
    across, along = rows * np.cos(angle) + columns * np.sin(angle), columns * np.cos(angle) - rows * np.sin(angle)
    return (across + along**2 * rng.normal(0, 5e-4)).astype(np.float32)
