"""The elastic net's solver: an active-set Newton method.

Only about a hundred of the coefficients are non-zero, so the exact Hessian of those is small, and one or two
steps solve each penalty. The active terms are kept as parallel arrays, with the intercepts first: `terms`, and the
rows of `state`, which are their weights, their signs, and their weights at the penalty before.
"""

import numpy as np

from macstate.core.compiled import kernel

MOST_TERMS = 600
"""The path ends at the last penalty that needs no more coefficients than this."""
_MOST_STEPS = 200
_kernel = kernel(fastmath=True, error_model="numpy")


@_kernel
def solve_path(
    x: np.ndarray, y: np.ndarray, penalties: np.ndarray, alpha: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each penalty solved, its terms (gene * classes + class) and their weights, padded with zeros."""
    genes, classes = len(x) - 1, len(y)
    room = classes + MOST_TERMS
    all_terms, all_weights = np.zeros((len(penalties), room), np.int64), np.zeros((len(penalties), room))
    terms, state = np.zeros(room, np.int64), np.zeros((3, room))
    weights, signs, earlier = state[0], state[1], state[2]
    for k in range(classes):
        terms[k] = genes * classes + k
        weights[k] = earlier[k] = np.log(_dot(y[k], x[genes]))
    lengths = np.empty(genes + 1)
    for gene in range(genes + 1):
        lengths[gene] = np.sqrt(_dot(x[gene], x[gene]))
    known_residual, known_gradient = np.zeros(y.shape), np.zeros((classes, genes + 1))
    size = classes
    for step in range(len(penalties)):
        lasso, ridge, slack = alpha * penalties[step], (1 - alpha) * penalties[step], tolerance * penalties[step]
        for at in range(size):  # The last two solutions, carried on in a straight line, start the next.
            guess = 2 * weights[at] - earlier[at]
            earlier[at], weights[at] = weights[at], guess if guess * signs[at] >= 0 else 0.0
        fitted, objective = _evaluate(x, y, terms[:size], weights[:size], lasso, ridge)
        for _ in range(_MOST_STEPS):
            residual = _residual(fitted, y)
            size = _drop_zeros(terms, state, size, classes)
            found, slopes = _violators(x, residual, lasso + slack, lengths, known_residual, known_gradient)
            size = _admit(found, slopes, lasso, terms, state, size)
            if size == room:
                return all_terms[:step], all_weights[:step]
            gradient, worst = np.empty(size), 0.0
            for at in range(size):
                gradient[at] = _dot(x[terms[at] // classes], residual[terms[at] % classes])
                gradient[at] += lasso * signs[at] + ridge * weights[at] * (at >= classes)
                worst = max(worst, abs(gradient[at]))
            if worst <= slack:
                break
            factor = np.linalg.cholesky(_hessian(x, fitted, terms[:size], ridge))
            move = _newton_step(factor, gradient, weights, signs)
            fitted, objective = _backtrack(x, y, terms[:size], weights[:size], move, lasso, ridge, objective)
        for at in range(size):
            all_terms[step, at], all_weights[step, at] = terms[at], weights[at]
    return all_terms, all_weights


@_kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@_kernel
def _add(target: np.ndarray, times: float, values: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] += times * values[at]


@_kernel
def _evaluate(
    x: np.ndarray, y: np.ndarray, terms: np.ndarray, weights: np.ndarray, lasso: float, ridge: float
) -> tuple[np.ndarray, float]:
    """The probabilities (classes x samples) and the objective."""
    classes, samples = y.shape
    fitted, objective = np.zeros(y.shape), 0.0
    for at in range(len(terms)):
        _add(fitted[terms[at] % classes], weights[at], x[terms[at] // classes])
        objective += (lasso * abs(weights[at]) + ridge / 2 * weights[at] ** 2) * (at >= classes)
    for i in range(samples):
        top, total, own = fitted[0, i], 0.0, 0.0
        for k in range(classes):
            top, own = max(top, fitted[k, i]), own + y[k, i] * fitted[k, i]
        for k in range(classes):
            fitted[k, i] = np.exp(max(fitted[k, i] - top, -100.0))
            total += fitted[k, i]
        for k in range(classes):
            fitted[k, i] /= total
        objective += (np.log(total) + top - own) / samples
    return fitted, objective


@_kernel
def _residual(fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its product with a gene is the gradient of the mean loss."""
    residual = np.zeros(y.shape)
    for k in range(len(y)):
        for i in range(y.shape[1]):
            residual[k, i] = (fitted[k, i] - y[k, i]) / y.shape[1]
    return residual


@_kernel
def _drop_zeros(terms: np.ndarray, state: np.ndarray, size: int, classes: int) -> int:
    kept = classes
    for at in range(classes, size):
        terms[kept] = terms[at]
        for row in range(len(state)):
            state[row, kept] = state[row, at]
        kept += state[0, at] != 0
    return kept


@_kernel
def _violators(
    x: np.ndarray,
    residual: np.ndarray,
    limit: float,
    lengths: np.ndarray,
    known_residual: np.ndarray,
    known_gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Every term whose gradient exceeds the limit, with that gradient.

    Write the residual as c times a known one plus a rest. A gradient is then at most c times the known gradient,
    plus the gene's length times the rest's. Few terms fail that bound; when many do, all are computed afresh.
    """
    classes, genes = len(residual), len(x) - 1
    most = 2 * MOST_TERMS + classes * genes // 40
    suspects, count = np.empty(most + genes + 1, np.int64), 0
    for k in range(classes):
        crossed = _dot(residual[k], known_residual[k])
        times = crossed / max(_dot(known_residual[k], known_residual[k]), 1e-300)
        rest = np.sqrt(max(_dot(residual[k], residual[k]) - times * crossed, 0.0))
        count = _suspects(known_gradient[k], abs(times), lengths, rest, limit, k, classes, suspects, count)
        if count > most:
            break
    if count > most:
        np.dot(residual, x.T, known_gradient)
        suspects, count = np.empty(classes * genes + 1, np.int64), 0
        for k in range(classes):
            for i in range(x.shape[1]):
                known_residual[k, i] = residual[k, i]
            count = _suspects(known_gradient[k], 1.0, lengths, 0.0, limit, k, classes, suspects, count)
    slopes, found = np.empty(count), 0
    for term in suspects[:count]:
        suspects[found], slopes[found] = term, _dot(x[term // classes], residual[term % classes])
        found += abs(slopes[found]) > limit
    return suspects[:found], slopes[:found]


@_kernel
def _suspects(
    gradient: np.ndarray,
    times: float,
    lengths: np.ndarray,
    rest: float,
    limit: float,
    k: int,
    classes: int,
    suspects: np.ndarray,
    count: int,
) -> int:
    for gene in range(len(gradient) - 1):
        if times * abs(gradient[gene]) + rest * lengths[gene] > limit:
            suspects[count] = gene * classes + k
            count += 1
    return count


@_kernel
def _admit(found: np.ndarray, slopes: np.ndarray, lasso: float, terms: np.ndarray, state: np.ndarray, size: int) -> int:
    """Add the steepest few of the terms that are not active yet. Genes move together, so most would leave again."""
    for at in range(len(found)):
        active = False
        for other in range(size):
            active |= terms[other] == found[at]
        slopes[at] *= not active
    for _ in range(min(16 + size // 8, len(terms) - size)):
        best, steepest = -1, lasso
        for at in range(len(found)):
            if abs(slopes[at]) > steepest:
                best, steepest = at, abs(slopes[at])
        if best < 0:
            break
        terms[size], state[0, size], state[2, size] = found[best], 0.0, 0.0
        state[1, size], slopes[best] = -1.0 if slopes[best] > 0 else 1.0, 0.0
        size += 1
    return size


@_kernel
def _hessian(x: np.ndarray, fitted: np.ndarray, terms: np.ndarray, ridge: float) -> np.ndarray:
    """Only its lower triangle is filled in rightly."""
    classes, samples = fitted.shape
    weighted, owners = np.empty((len(terms), samples)), np.empty(len(terms), np.int64)
    for at in range(len(terms)):
        owners[at] = terms[at] % classes
        gene, chances = x[terms[at] // classes], fitted[owners[at]]
        for i in range(samples):
            weighted[at, i] = gene[i] * chances[i]
    hessian = np.dot(weighted, weighted.T)
    for a in range(len(terms)):
        for b in range(a + 1):
            same = _dot(weighted[a], x[terms[b] // classes]) if owners[a] == owners[b] else 0.0
            # Adding one number to all intercepts changes nothing, so that direction is given a curvature.
            hessian[a, b] = (same - hessian[a, b]) / samples + 0.01 * (a < classes)
        hessian[a, a] += 1e-9 + ridge * (a >= classes)
    return hessian


@_kernel
def _solve(factor: np.ndarray, values: np.ndarray) -> None:
    """In place, by the lower Cholesky factor."""
    for at in range(len(values)):
        values[at] = (values[at] - _dot(factor[at, :at], values)) / factor[at, at]
    for at in range(len(values) - 1, -1, -1):
        values[at] /= factor[at, at]
        _add(values[:at], -values[at], factor[at])


@_kernel
def _newton_step(factor: np.ndarray, gradient: np.ndarray, weights: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Head for the minimum of the quadratic model. A weight that reaches 0 on the way is pinned there."""
    size = len(gradient)
    target, reached = np.zeros(size), np.zeros(size)
    _add(target, -1.0, gradient)
    _solve(factor, target)
    pinned, columns = np.empty(size, np.int64), np.empty((size, size))
    for pins in range(size):
        first, share = -1, 2.0
        for at in range(size):
            if signs[at] * (weights[at] + target[at]) < 0:
                own = (weights[at] + reached[at]) / (reached[at] - target[at])
                if own < share:
                    first, share = at, own
        if first < 0:
            break
        column = columns[pins]
        for at in range(size):
            reached[at] += share * (target[at] - reached[at])
            column[at] = at == first
        _solve(factor, column)
        for pin in range(pins):
            _add(column, -column[pinned[pin]] / columns[pin, pinned[pin]], columns[pin])
        pinned[pins] = first
        _add(target, -(weights[first] + target[first]) / column[first], column)
        for at in pinned[: pins + 1]:
            target[at] = -weights[at]
    return target


@_kernel
def _backtrack(
    x: np.ndarray,
    y: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    move: np.ndarray,
    lasso: float,
    ridge: float,
    before: float,
) -> tuple[np.ndarray, float]:
    """Take the move, and give half of it back until the objective has not risen."""
    share = 1.0
    _add(weights, share, move)
    while True:
        fitted, objective = _evaluate(x, y, terms, weights, lasso, ridge)
        if objective <= before + 1e-13 or share < 1e-6:
            return fitted, objective
        share /= 2
        _add(weights, -share, move)
