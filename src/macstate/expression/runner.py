"""The one runner: streams a data set through every method, twice if any is relative to the cohort."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from macstate.core.chunks import Progress, map_chunks
from macstate.expression.dataset import Block, Chunk, Panel
from macstate.expression.methods import LEAST_COHORT, Columns, Method, Sums
from macstate.expression.methods.state import Calls, State
from macstate.expression.pools import Pools
from macstate.expression.state.calls import NOT_MACROPHAGE

_DECIMALS = 5


@dataclass
class Run:
    """Set up with what to compute, then `stream` the chunks through it."""

    samples: int
    state: State | None
    methods: Sequence[Method] = ()
    pool: np.ndarray | None = None
    """Each sample's pool, or -1. Pool 2n holds the macrophages of pool n, and 2n + 1 its other cells."""
    keep_calls: bool = False

    state_columns: Columns = field(default_factory=dict)
    method_columns: Columns = field(default_factory=dict)
    contributions: Any = 0
    calls: list[tuple[np.ndarray, Calls]] = field(default_factory=list)
    depths: np.ndarray = field(init=False)
    cohort: np.ndarray = field(init=False)
    panels: set[Panel] = field(default_factory=set)
    pools: Pools | None = None

    def stream(self, chunks: Sequence[Chunk], progress: Progress | None = None) -> "Run":
        self.cohort, self.depths = np.ones(self.samples, bool), np.zeros(self.samples, np.int8)
        self.method_columns = {
            name: np.full(self.samples, np.nan) for method in self.methods for name in method.columns
        }
        if self.pool is not None and self.state:
            self.pools = Pools(self.state.model.species, 2 * (int(self.pool.max()) + 1))
        relative = [method for method in self.methods if method.relative]
        sums: dict[Method, Sums] = {method: {} for method in relative}
        passes = 1 + bool(relative)

        def each(work: Callable[[Block], Any], number: int) -> Iterator[Any]:
            report = progress and (lambda done, total: progress(number * total + done, passes * total))
            for results in map_chunks(lambda chunk: list(map(work, chunk.blocks())), chunks, progress=report):
                yield from results

        # Our threads already fill the cores, and the matrices are small.
        with threadpool_limits(1, "blas"):
            for rows, panel, calls, columns, gathered, pooled in each(self._first_pass, 0):
                self.panels.add(panel)
                if calls:
                    self.store_calls(rows, calls)
                self._store(rows, columns)
                for method, parts in zip(relative, gathered, strict=True):
                    for name, values in parts.items():
                        sums[method][name] = np.add(
                            values, sums[method].get(name, 0), out=sums[method].get(name)
                        )
                if self.pools:
                    self.pools.add(*pooled)
            for method in relative:
                if (size := self.samples if method.on_everyone else int(self.cohort.sum())) >= LEAST_COHORT:
                    method.finish(sums[method], size)
                else:
                    method.left_empty = (
                        f"it is relative to the cohort, and {size} macrophage samples are too few to be one"
                    )
            if ready := [method for method in relative if not method.left_empty]:
                for rows, columns in each(
                    lambda block: (block.rows, _score(ready, block, self.cohort[block.rows])), 1
                ):
                    self._store(rows, columns)
        return self

    def _first_pass(self, block: Block) -> tuple:
        calls = self.state.call(block) if self.state else None
        members, pooled = np.ones(len(block.rows), bool), None
        if self.state and calls:
            members = self.state.in_cohort(calls.columns)
            if self.pools and self.pool is not None:
                pool, other = (
                    self.pool[block.rows],
                    calls.columns["state"] == self.state.names.index(NOT_MACROPHAGE),
                )
                pooled = self.pools.part(block, np.where(pool >= 0, 2 * pool + other, -1))
        columns = _score([method for method in self.methods if not method.relative], block, members)
        gathered = [
            method.gather(block, members | method.on_everyone) for method in self.methods if method.relative
        ]
        return block.rows, block.panel, calls, columns, gathered, pooled

    def store_calls(self, rows: np.ndarray, calls: Calls) -> None:
        for name, values in calls.columns.items():
            if name not in self.state_columns:
                self.state_columns[name] = np.zeros(self.samples, values.dtype)
            self.state_columns[name][rows] = values
        self.contributions += calls.contributions
        self.depths[rows] = calls.depth
        self.cohort[rows] = self.state.in_cohort(calls.columns)  # type: ignore[union-attr]
        if self.keep_calls:
            self.calls.append((rows, replace(calls, columns={}, contributions=np.zeros(0))))

    def _store(self, rows: np.ndarray, columns: Columns) -> None:
        for name, values in columns.items():
            self.method_columns[name][rows] = values

    def method_table(self) -> dict[str, Any]:
        table: dict[str, Any] = dict(self.method_columns)
        for method in self.methods:
            for name, levels in method.categories.items():
                table[name] = pd.Categorical.from_codes(
                    np.nan_to_num(table[name], nan=-1).astype(np.int8), levels
                )
        return table


def _score(methods: Sequence[Method], block: Block, members: np.ndarray) -> Columns:
    return {
        name: np.where(members | method.on_everyone, np.round(values, _DECIMALS) + 0, np.nan)
        for method in methods
        for name, values in method.score(block).items()
    }
