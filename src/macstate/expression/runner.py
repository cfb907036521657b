"""The one runner: streams a data set through every method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from macstate.core.chunks import Progress, map_chunks
from macstate.expression.block import Block, Panel
from macstate.expression.dataset import Chunk
from macstate.expression.methods import LEAST_COHORT, Columns, Method, Sums
from macstate.expression.methods.state import Calls, State
from macstate.expression.pools import Pools
from macstate.expression.source import Spool
from macstate.expression.state.calls import NOT_MACROPHAGE

_DECIMALS = 5


@dataclass
class _Step:
    """What one block adds to a run."""

    rows: np.ndarray
    panel: Panel
    calls: Calls | None = None
    columns: Columns = field(default_factory=dict)
    gathered: dict[Method, Sums] = field(default_factory=dict)
    pooled: tuple = ()
    narrowed: Callable[[], Block] | None = None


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
    cohort: np.ndarray = field(init=False)
    panels: set[Panel] = field(default_factory=set)
    pools: Pools | None = None

    def stream(self, chunks: Sequence[Chunk], progress: Progress | None = None) -> "Run":
        self.cohort = np.ones(self.samples, bool)
        self.method_columns = {
            name: np.full(self.samples, np.nan) for method in self.methods for name in method.columns
        }
        if self.pool is not None and self.state:
            self.pools = Pools(self.state.model.species, 2 * (int(self.pool.max()) + 1))
        sums: dict[Method, Sums] = {method: {} for method in self.methods if method.relative}
        # Our threads already fill the cores, and the matrices are small.
        with threadpool_limits(1, "blas"):
            kept = []
            work = partial(self._first_pass, relative=list(sums), spool=Spool())
            for steps in map_chunks(lambda chunk: list(map(work, chunk.blocks())), chunks, progress=progress):
                for step in steps:
                    self._absorb(step, sums)
                    kept.append(step.narrowed)
            self._second_pass(sums, kept)
        return self

    def _first_pass(self, block: Block, relative: list[Method], spool: Spool) -> "_Step":
        step, members = _Step(block.rows, block.panel), np.ones(len(block.rows), bool)
        if self.state:
            step.calls = self.state.call(block)
            members = self.state.in_cohort(step.calls.columns)
            if self.pools and self.pool is not None:
                other = step.calls.columns["state"] == self.state.names.index(NOT_MACROPHAGE)
                pool = self.pool[block.rows]
                step.pooled = self.pools.part(block, np.where(pool >= 0, 2 * pool + other, -1))
        step.columns = _score([method for method in self.methods if not method.relative], block, members)
        if relative:
            # Their few genes are put aside, so that the input is read only once.
            block = block.narrow(np.concatenate([method.genes for method in relative]))
            step.gathered = {method: method.gather(block, members | method.on_everyone) for method in relative}
            values, empty = block.values, replace(block, values=block.values[:0])
            get, shape = spool.put(values.data, values.indices.astype(np.uint16), values.indptr), values.shape
            step.narrowed = lambda: replace(empty, values=sparse.csr_array(tuple(get()), shape))
        return step

    def _absorb(self, step: "_Step", sums: dict[Method, Sums]) -> None:
        self.panels.add(step.panel)
        if step.calls:
            self._store_calls(step.rows, step.calls)
        self._store(step.rows, step.columns)
        for method, parts in step.gathered.items():
            for name, values in parts.items():
                sums[method][name] = np.add(values, sums[method].get(name, 0), out=sums[method].get(name))
        if self.pools:
            self.pools.add(*step.pooled)

    def _second_pass(self, sums: dict[Method, Sums], blocks: list[Any]) -> None:
        for method, own in sums.items():
            if (size := self.samples if method.on_everyone else int(self.cohort.sum())) >= LEAST_COHORT:
                method.finish(own, size)
            else:
                method.left_empty = (
                    f"it is relative to the cohort, which needs {LEAST_COHORT} macrophage samples and has {size}"
                )
        if ready := [method for method in sums if not method.left_empty]:

            def work(get: Callable[[], Block]) -> tuple[np.ndarray, Columns]:
                block = get()
                return block.rows, _score(ready, block, self.cohort[block.rows])

            for rows, columns in map_chunks(work, blocks):
                self._store(rows, columns)

    def _store_calls(self, rows: np.ndarray, calls: Calls) -> None:
        for name, values in calls.columns.items():
            if name not in self.state_columns:
                self.state_columns[name] = np.zeros(self.samples, values.dtype)
            self.state_columns[name][rows] = values
        self.contributions += calls.contributions
        self.cohort[rows] = self.state.in_cohort(calls.columns)  # type: ignore[union-attr]
        if self.keep_calls:
            self.calls.append((rows, replace(calls, columns={}, contributions=np.zeros(0))))

    def _store(self, rows: np.ndarray, columns: Columns) -> None:
        for name, values in columns.items():
            self.method_columns[name][rows] = values

    def method_table(self) -> dict[str, Any]:
        table: dict[str, Any] = self.method_columns
        for method in self.methods:
            for name, levels in method.categories.items():
                table[name] = pd.Categorical.from_codes(np.nan_to_num(table[name], nan=-1).astype(np.int8), levels)
        return table


def _score(methods: Sequence[Method], block: Block, members: np.ndarray) -> Columns:
    return {
        name: np.where(members | method.on_everyone, np.round(values, _DECIMALS) + 0, np.nan)
        for method in methods
        for name, values in method.score(block).items()
    }
