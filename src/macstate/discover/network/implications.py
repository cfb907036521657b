"""Boolean implications between all pairs of genes, counted on packed bits (Sahoo et al. 2008)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from macstate.core.chunks import Progress, map_chunks
from macstate.core.compiled import kernel

LOW, INTERMEDIATE, HIGH, MISSING = range(4)
RELATIONS = ("none", "lohi", "lolo", "hihi", "hilo", "eqv", "opp")
NONE, LOHI, LOLO, HIHI, HILO, EQV, OPP = range(7)
CONVERSE = np.array([NONE, LOHI, HIHI, LOLO, HILO, EQV, OPP], np.uint8)
"""The relation of (B, A), by that of (A, B)."""
FILTERS = ("kept", "mostly intermediate or missing", "nearly always high", "nearly always low")
_TILE = 128  # Genes compared at once: a tile stays in the cache, and a column's tally fits a byte.


@dataclass(frozen=True)
class Sparsity:
    """When a quadrant counts as empty. The statistic is 1 or more, so only a quadrant below its expectation can."""

    min_statistic: float = 3.0
    max_error: float = 0.1

    @property
    def least_samples(self) -> int:
        """An empty quadrant must expect the statistic's square, and expects a quarter of the samples at most."""
        return 4 * int(self.min_statistic**2)


def filter_genes(calls: np.ndarray) -> np.ndarray:
    """For each row of calls, its place in FILTERS."""
    low, high = (np.count_nonzero(calls == level, axis=1) for level in (LOW, HIGH))
    rare = [(count < 20) & (20 * count < low + high) for count in (low, high)]
    return np.select([calls.shape[1] > 3 * (low + high), *rare], [1, 2, 3], 0)


def pack(calls: np.ndarray) -> np.ndarray:
    """Genes x (low, high) x words, with a bit for each sample. The words come in fours."""
    bits = np.zeros((len(calls), 2, -(-calls.shape[1] // 256) * 32), np.uint8)
    for side, level in enumerate((LOW, HIGH)):
        bits[:, side, : -(-calls.shape[1] // 8)] = np.packbits(calls == level, axis=1, bitorder="little")
    return bits.view(np.uint64)


def relate(first: np.ndarray, second: np.ndarray, rule: Sparsity) -> np.ndarray:
    """The relation of each packed gene of `first` to each of `second`."""
    return _relate(first, _tiles(second), float(rule.min_statistic), float(rule.max_error))[:, : len(second)]


def survey(bits: np.ndarray, rule: Sparsity, progress: Progress | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's number of partners in each relation, and its equivalents as a row of bits, itself included."""
    tiles = _tiles(bits)
    counts = np.zeros((len(tiles) * _TILE, len(RELATIONS)), np.int64)
    equivalent = np.zeros((len(bits), len(tiles) * _TILE // 8), np.uint8)

    def work(start: int) -> tuple[np.ndarray, np.ndarray]:
        codes = _later_genes(bits, tiles, start, rule)
        equivalent[start : start + _TILE, start // 8 :] = np.packbits(codes == EQV, axis=1, bitorder="little")
        return _tally(codes)

    starts = range(0, len(bits), _TILE)
    tallies = map_chunks(work, starts, every_core=True, progress=progress)
    for start, (as_first, as_second) in zip(starts, tallies, strict=True):
        counts[start : start + len(as_first)] += as_first
        counts[start:] += as_second[CONVERSE].T
    words = equivalent.view(np.uint64)
    _mirror(words)
    return counts[: len(bits), 1:], words


def count_related(bits: np.ndarray, rule: Sparsity, progress: Progress | None = None) -> int:
    """The pairs with any relation."""
    tiles = _tiles(bits)

    def work(start: int) -> int:
        return int(np.count_nonzero(_later_genes(bits, tiles, start, rule)))

    return sum(map_chunks(work, range(0, len(bits), _TILE), every_core=True, progress=progress))


def related_pairs(bits: np.ndarray, rule: Sparsity) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In pieces: the earlier gene, the later gene and their relation."""
    tiles = _tiles(bits)

    def work(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        codes = _later_genes(bits, tiles, start, rule)
        first, second = np.nonzero(codes)
        return (start + first).astype(np.int32), (start + second).astype(np.int32), codes[first, second]

    return map_chunks(work, range(0, len(bits), _TILE))


def pack_shuffled(calls: np.ndarray, rows: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """These rows, packed, with each one's calls in an order of its own inside each group of samples."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]

    def work(task: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
        part, own = calls[task[0]], task[1]
        return pack(np.hstack([own.permuted(part.take(samples, axis=1), axis=1) for samples in members]))

    parts = np.array_split(rows, len(rows) // 1000 + 1)
    return np.concatenate(list(map_chunks(work, list(zip(parts, rng.spawn(len(parts)), strict=True)))))


def _tiles(bits: np.ndarray) -> np.ndarray:
    """Tiles x words x (low, high) x genes, so that one instruction serves neighbouring genes."""
    padded = np.pad(bits, ((0, -len(bits) % _TILE), (0, 0), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, _TILE, *bits.shape[1:]).transpose(0, 3, 2, 1))


def _later_genes(bits: np.ndarray, tiles: np.ndarray, start: int, rule: Sparsity) -> np.ndarray:
    """A tile of genes x the genes from `start` on, with each pair once."""
    own = bits[start : start + _TILE]
    codes = _relate(own, tiles[start // _TILE :], float(rule.min_statistic), float(rule.max_error))
    codes[:, :_TILE] = np.triu(codes[:, :_TILE], 1)
    return codes


def _population_count(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


ones: Any = intrinsic(_population_count)
"""The number of set bits of a word, in compiled code."""


@kernel(inline="always")
def lowest_bit(word: np.uint64) -> int:
    return ones(~word & (word - np.uint64(1)))


@kernel(inline="always", error_model="numpy")
def _is_sparse(count: float, row: float, column: float, total: float, statistic: float, error: float) -> bool:
    """The authors' program, not their paper: the expectation is rounded down, and each denominator has 1 added."""
    expected = np.floor(row * column / total) + 1
    short = expected - count
    rare = 0.5 * (count / (row + 1) + count / (column + 1)) <= error
    return (short > 0) & (short * short > statistic * statistic * expected) & rare


@kernel(error_model="numpy")
def _relate(bits: np.ndarray, tiles: np.ndarray, statistic: float, error: float) -> np.ndarray:
    codes = np.empty((len(bits), len(tiles) * _TILE), np.uint8)
    counts = np.empty(_TILE, np.int64)
    for tile in range(len(tiles)):
        for gene in range(len(bits)):
            counts[:] = 0
            for word in range(0, bits.shape[2], 4):
                _count(bits[gene, 0, word:], bits[gene, 1, word:], tiles[tile, word:], counts)
            _decide(counts, statistic, error, codes[gene, tile * _TILE :])
    return codes


@kernel(inline="always")
def _count(low: np.ndarray, high: np.ndarray, tile: np.ndarray, counts: np.ndarray) -> None:
    """Add four words' samples to the four quadrants, which take 16 bits each: enough for 65,535 samples."""
    lows, highs = (low[0], low[1], low[2], low[3]), (high[0], high[1], high[2], high[3])
    for other in range(_TILE):
        a00 = a01 = a10 = a11 = 0
        for word in range(4):
            a00 += ones(lows[word] & tile[word, 0, other])
            a01 += ones(lows[word] & tile[word, 1, other])
            a10 += ones(highs[word] & tile[word, 0, other])
            a11 += ones(highs[word] & tile[word, 1, other])
        counts[other] += a00 | a01 << 16 | a10 << 32 | a11 << 48


@kernel(inline="always", error_model="numpy")
def _decide(counts: np.ndarray, statistic: float, error: float, codes: np.ndarray) -> None:
    """Only one diagonal lies below its expectation, so only its two quadrants are tested. No branch is taken."""
    for other in range(_TILE):
        packed = counts[other]
        a00, a01 = float(np.int32(packed & 0xFFFF)), float(np.int32(packed >> 16 & 0xFFFF))
        a10, a11 = float(np.int32(packed >> 32 & 0xFFFF)), float(np.int32(packed >> 48 & 0xFFFF))
        together = a00 * a11 > a01 * a10
        low, high, total = a00 + a01, a10 + a11, a00 + a01 + a10 + a11
        column = a01 + a11 if together else a00 + a10
        if_low = _is_sparse(a01 if together else a00, low, column, total, statistic, error)
        if_high = _is_sparse(a10 if together else a11, high, total - column, total, statistic, error)
        both, only_low, only_high = (EQV, LOLO, HIHI) if together else (OPP, LOHI, HILO)
        codes[other] = (both if if_high else only_low) if if_low else (only_high if if_high else NONE)


@kernel
def _tally(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows x relations, and relations x columns."""
    by_row, by_column = np.zeros((len(codes), 7), np.int32), np.zeros((7, codes.shape[1]), np.uint8)
    for row in range(len(codes)):
        for code in range(1, 7):
            found = np.int32(0)
            for column in range(codes.shape[1]):
                hit = np.uint8(codes[row, column] == np.uint8(code))
                by_column[code, column] += hit
                found = np.int32(found + hit)
            by_row[row, code] = found
    return by_row, by_column


@kernel
def _mirror(words: np.ndarray) -> None:
    """Fill a square of bits from its upper triangle, and set its diagonal."""
    for gene in range(len(words) - 1, -1, -1):
        own = np.uint64(1) << np.uint64(gene % 64)
        for at in range(gene // 64, words.shape[1]):
            word = words[gene, at]
            while word:
                words[64 * at + lowest_bit(word), gene // 64] |= own
                word &= word - np.uint64(1)
        words[gene, gene // 64] |= own
