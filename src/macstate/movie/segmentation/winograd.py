"""3 × 3 convolution by the minimal filtering of Lavin and Gray (2016): 36 products for 4 × 4 pixels, and not 144.

A row of pixels is held as four lines, each with every fourth pixel, so that all sums run along whole lines.
"""

import numpy as np

from macstate.core.compiled import kernel

_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], np.float32) / 24
_TWO, _FOUR, _FIVE, _EIGHT = map(np.float32, (2, 4, 5, 8))
# So many squares are multiplied at once: enough to pay for reading the kernels, and few enough for the cache.
_LEAST_SQUARES = 48


def convolve(x: np.ndarray, weights: np.ndarray, bias: np.ndarray, floor: float, onto: np.ndarray | None) -> np.ndarray:
    """`x` is (row, column, channel), read as no less than `floor`, and with zeros beyond it.

    `weights` are (output, row, column, channel). With `onto`, the result is added to that in place.
    """
    rows, columns, depth = x.shape
    kernels = (_G @ (_G @ weights.transpose(1, 2, 3, 0).reshape(3, -1)).reshape(6, 3, -1)).reshape(36, depth, -1)
    wide = -(-columns // 4)
    band = -(-_LEAST_SQUARES // wide)
    squares, products = (np.empty((36, band * wide, n), np.float32) for n in (depth, len(bias)))
    spread, gathered = squares.reshape(6, 6, band, -1), products.reshape(6, 6, band, -1)
    x, pixels = np.ascontiguousarray(x), np.zeros((6, 4, (wide + 1) * depth), np.float32)
    out = np.empty((rows, columns, len(bias)), np.float32) if onto is None else onto
    for top in range(0, rows, 4 * band):
        _spread(x, top, np.float32(floor), pixels, spread)
        np.matmul(squares, kernels, out=products)
        _gather(gathered, bias, onto is not None, out[top : top + 4 * band])
    return out


@kernel(fastmath={"nnan", "nsz"})
def _spread(x: np.ndarray, top: int, floor: float, pixels: np.ndarray, squares: np.ndarray) -> None:
    """Transform each 6 × 6 square of a band of rows: down its columns, and then along its rows."""
    rows, columns, depth = x.shape
    lines, p = np.empty_like(pixels), pixels.reshape(6, -1)
    for square in range(squares.shape[2]):
        for i in range(6):
            row, own = top + 4 * square + i - 1, pixels[i].reshape(4, -1, depth)
            if not 0 <= row < rows:
                pixels[i] = 0
                continue
            for phase in range(4):
                for at in range(int(phase == 0), (columns - phase) // 4 + 1):
                    for c in range(depth):  # Unsigned indices need no test for wrapping round.
                        own[phase, np.uint64(at), c] = max(x[row, np.uint64(4 * at + phase - 1), c], floor)
        _transform((p[0], p[1], p[2], p[3], p[4], p[5]), lines.reshape(6, 1, -1), 0)
        for i in range(6):
            a, b, c, d = lines[i, 0], lines[i, 1], lines[i, 2], lines[i, 3]
            _transform((a, b, c, d, a[depth:], b[depth:]), squares[i], square)


@kernel
def _gather(products: np.ndarray, bias: np.ndarray, add: bool, out: np.ndarray) -> None:
    """From each square's 6 × 6 products back to its 4 × 4 pixels."""
    rows, columns, depth = out.shape
    half, lines = np.empty((6, 4, products.shape[3]), np.float32), np.empty((4, products.shape[3]), np.float32)
    pixels = lines.reshape(4, -1, depth)
    for square in range(-(-rows // 4)):
        for i in range(6):
            _restore(products[i], square, half[i])
        for j in range(4):
            _restore(half, j, lines)
            for i in range(min(4, rows - 4 * square)):
                own = out[4 * square + i]
                for at in range((columns - j + 3) // 4):
                    column = np.uint64(4 * at + j)
                    for c in range(depth):
                        own[column, c] = pixels[i, at, c] + bias[c] + (own[column, c] if add else np.float32(0))


@kernel(fastmath={"contract"})
def _transform(lines: tuple[np.ndarray, ...], out: np.ndarray, row: int) -> None:
    """The paper's Bᵀ times six lines, into `out[:, row]`."""
    y0, y1, y2, y3, y4, y5 = out[0, row], out[1, row], out[2, row], out[3, row], out[4, row], out[5, row]
    for at in range(len(y0)):
        a, b, c, d, e, f = lines[0][at], lines[1][at], lines[2][at], lines[3][at], lines[4][at], lines[5][at]
        y0[at], y5[at] = _FOUR * a - _FIVE * c + e, _FOUR * b - _FIVE * d + f
        even, odd = e - _FOUR * c, d - _FOUR * b
        y1[at], y2[at] = even + odd, even - odd
        even, odd = e - c, _TWO * (d - b)
        y3[at], y4[at] = even + odd, even - odd


@kernel(fastmath={"contract"})
def _restore(x: np.ndarray, row: int, out: np.ndarray) -> None:
    """The paper's Aᵀ times the six lines `x[:, row]`."""
    a, b, c, d, e, f = x[0, row], x[1, row], x[2, row], x[3, row], x[4, row], x[5, row]
    y0, y1, y2, y3 = out[0], out[1], out[2], out[3]
    for at in range(len(a)):
        inner, outer = b[at] + c[at], d[at] + e[at]
        y0[at], y2[at] = a[at] + inner + outer, inner + _FOUR * outer
        inner, outer = b[at] - c[at], d[at] - e[at]
        y1[at], y3[at] = inner + _TWO * outer, inner + _EIGHT * outer + f[at]
