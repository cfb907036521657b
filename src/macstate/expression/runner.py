"""The one runner: streams a data set through every method, in threads or on other processes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from macstate.core.chunks import Progress, map_chunks
from macstate.expression.block import Block, Panel
from macstate.expression.chunk import Chunk
from macstate.expression.methods import LEAST_COHORT, Columns, Method, Sums
from macstate.expression.methods.state import State
from macstate.expression.pools import Pools, pooled
from macstate.expression.scale import Scale
from macstate.expression.spool import Spool
from macstate.expression.state.calls import NOT_MACROPHAGE

_DECIMALS = 5
# A task for another process must outweigh its round trip, and there must be enough of them to share out.
_TASKS, _MOST_CHUNKS_READ, _MOST_CHUNKS_SENT = 24, 64, 2
Step = dict[str, Any]
"""What one block adds to a run, as plain arrays, so that it can be sent and stored."""


@dataclass(frozen=True)
class _Task:
    chunks: Sequence[Chunk]
    labels: Sequence[np.ndarray | None]
    """For each chunk, a value for each of its samples that is kept: its pool, or whether it is in the cohort."""

    @classmethod
    def of(cls, chunks: Sequence[Chunk], labels: np.ndarray | None) -> "_Task":
        return cls(chunks, [None if labels is None else labels[chunk.rows] for chunk in chunks])

    def blocks(self) -> Iterator[tuple[Block, Any]]:
        for chunk, labels in zip(self.chunks, self.labels, strict=True):
            for block in chunk.blocks():
                yield block, None if labels is None else labels[block.rows - chunk.rows[0]]


@dataclass(frozen=True)
class _Passes:
    """Readings of the whole input, with one count of progress."""

    chunks: Sequence[Chunk]
    count: int
    progress: Progress | None
    executor: Executor | None
    checkpoints: Path | None

    def run(self, number: int, work: Callable[[_Task], Any], labels: np.ndarray | None) -> Iterator[Any]:
        chunks, progress, size = self.chunks, self.progress, 1
        if self.executor or self.checkpoints:
            most = _MOST_CHUNKS_READ if all(chunk.stored for chunk in chunks) else _MOST_CHUNKS_SENT
            size = int(np.clip(len(chunks) // _TASKS, 1, most))
        return map_chunks(
            work,
            [_Task.of(chunks[start : start + size], labels) for start in range(0, len(chunks), size)],
            executor=self.executor,
            progress=progress and (lambda done, total: progress(number * total + done, self.count * total)),
            checkpoints=self.checkpoints and self.checkpoints / str(number),
        )


@dataclass(frozen=True)
class _FirstPass:
    """Everything that a sample gives by itself, and the sums that the cohort's methods need."""

    state: State | None
    methods: Sequence[Method]
    keep_calls: bool
    spool: Spool | None

    def __call__(self, task: _Task) -> dict[str, Any]:
        sums: Sums = {}
        return {"steps": [self._step(block, pool, sums) for block, pool in task.blocks()], "sums": sums}

    def _step(self, block: Block, pool: np.ndarray | None, sums: Sums) -> Step:
        step: Step = {"rows": block.rows, "panel": block.panel.genes, "state": {}}
        members = np.ones(len(block.rows), bool)
        if self.state:
            calls = self.state.call(block)
            step["state"], members = calls.columns, self.state.in_cohort(calls.columns)
            _add(sums, {"contributions": calls.contributions})
            if self.keep_calls:
                step["position"] = [calls.coordinates, calls.depth]
            if pool is not None:
                other = calls.columns["state"] == self.state.names.index(NOT_MACROPHAGE)
                step["pooled"] = pooled(block, np.where(pool >= 0, 2 * pool + other, -1))
        step["columns"] = _score([method for method in self.methods if not method.relative], block, members)
        if relative := [method for method in self.methods if method.relative]:
            block = _narrow(block, relative)
            for at, method in enumerate(relative):
                gathered = method.gather(block, members | method.on_everyone)
                _add(sums, {f"{at} {name}": values for name, values in gathered.items()})
            if self.spool:  # Their few genes are put aside, so that the input is read only once.
                values, empty = block.values, replace(block, values=block.values[:0])
                get, shape = self.spool.put(values.data, values.indices.astype(np.uint16), values.indptr), values.shape
                step["narrowed"] = lambda: replace(empty, values=sparse.csr_array(tuple(get()), shape))
        return step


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
    calls: list[tuple[np.ndarray, Panel, np.ndarray, np.ndarray]] = field(default_factory=list)
    """For each block: its rows, its panel, and its samples' coordinates and depths."""
    cohort: np.ndarray = field(init=False)
    pools: Pools | None = None
    _panels: dict[Panel, Panel] = field(default_factory=dict)
    _scored_panels: set[Panel] = field(default_factory=set)

    @property
    def panels(self) -> list[Panel]:
        """Those of the macrophages, if there are any. A failed sample's blanks say nothing about the others."""
        return sorted(self._scored_panels or self._panels, key=lambda panel: panel.key)

    def stream(
        self,
        chunks: Sequence[Chunk],
        progress: Progress | None = None,
        executor: Executor | None = None,
        checkpoints: Path | None = None,
    ) -> "Run":
        species, relative = chunks[0].panel.species, [method for method in self.methods if method.relative]
        self.cohort = np.ones(self.samples, bool)
        names = [name for method in self.methods for name in method.columns]
        self.method_columns = {name: np.full(self.samples, np.nan, np.float32) for name in names}
        if self.pool is not None and self.state:
            self.pools = Pools(species, 2 * (int(self.pool.max()) + 1))
        # Sending or storing the cohort's genes would cost more than reading the input again.
        spool = None if executor or checkpoints else Spool()
        passes = _Passes(chunks, 2 if relative and not spool else 1, progress, executor, checkpoints)

        sums: Sums = {}
        narrowed = []
        for done in passes.run(0, _FirstPass(self.state, self.methods, self.keep_calls, spool), self.pool):
            _add(sums, done["sums"])
            for step in done["steps"]:
                self._absorb(step, species)
                narrowed.append(step.get("narrowed"))
        self.contributions = sums.get("contributions", 0)
        self._note_coverage(again=not spool)
        if not (ready := self._finish(relative, sums)):
            return self
        scored: Iterable[tuple[np.ndarray, Columns]] = (
            map_chunks(partial(self._recall, ready), narrowed)
            if spool
            else chain.from_iterable(passes.run(1, partial(_reread, ready, relative), self.cohort))
        )
        for rows, columns in scored:
            self._store(rows, columns)
        return self

    def _absorb(self, step: Step, species: str) -> None:
        rows, panel = step["rows"], Panel.of(species, step["panel"])
        for name, values in step["state"].items():
            if name not in self.state_columns:
                self.state_columns[name] = np.zeros(self.samples, values.dtype)
            self.state_columns[name][rows] = values
        if self.state:
            self.cohort[rows] = self.state.in_cohort(step["state"])
        panel = self._panels.setdefault(panel, panel)  # Each block brings a copy.
        if self.cohort[rows].any():
            self._scored_panels.add(panel)
        if "position" in step:
            coordinates, depth = step["position"]
            self.calls.append((rows, panel, coordinates, depth))
        if self.pools:
            self.pools.add(*step["pooled"])
        self._store(rows, step["columns"])

    def _note_coverage(self, again: bool) -> None:
        """A method notes which genes it lacks as it scores. It scores `again` if that was in another process or run."""
        for method in (method for method in self.methods if not method.relative):
            if not self.cohort.any():
                method.left_empty = "there are no macrophages to score"
            for panel in self.panels if again and self.cohort.any() else ():
                blank = sparse.csr_array((1, len(panel.genes)), dtype=np.float32)
                method.score(Block(np.arange(1), blank, panel, Scale("linear")))
            if method.left_empty and np.isfinite(self.method_columns[method.columns[0]]).any():
                method.left_empty = f"in some of the samples, {method.left_empty}"

    def _finish(self, relative: Sequence[Method], sums: Sums) -> list[Method]:
        """The cohort's methods that can be scored."""
        for at, method in enumerate(relative):
            if (size := self.samples if method.on_everyone else int(self.cohort.sum())) >= LEAST_COHORT:
                mine = [name for name in sums if name.startswith(f"{at} ")]
                method.finish({name.partition(" ")[2]: sums.pop(name) for name in mine}, size)
            else:
                method.left_empty = (
                    f"it is relative to the cohort, which needs {LEAST_COHORT} macrophage samples and has {size}"
                )
        return [method for method in relative if not method.left_empty]

    def _recall(self, methods: Sequence[Method], get: Any) -> tuple[np.ndarray, Columns]:
        block = get()
        return block.rows, _score(methods, block, self.cohort[block.rows])

    def _store(self, rows: np.ndarray, columns: Columns) -> None:
        for name, values in columns.items():
            self.method_columns[name][rows] = values

    def method_table(self) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for method in self.methods:
            table |= method.table({name: self.method_columns[name] for name in method.columns})
        return table


def _add(sums: Sums, parts: Sums) -> None:
    for name, values in parts.items():
        sums[name] = np.add(values, sums[name], out=sums[name]) if name in sums else np.asarray(values)


def _narrow(block: Block, methods: Sequence[Method]) -> Block:
    return block.narrow(np.concatenate([method.genes for method in methods]))


def _reread(ready: Sequence[Method], relative: Sequence[Method], task: _Task) -> list[tuple[np.ndarray, Columns]]:
    return [(block.rows, _score(ready, _narrow(block, relative), members)) for block, members in task.blocks()]


def _score(methods: Sequence[Method], block: Block, members: np.ndarray) -> Columns:
    return {
        name: np.where(members | method.on_everyone, np.round(values, _DECIMALS) + 0, np.nan)
        for method in methods
        if method.on_everyone or members.any()
        for name, values in method.score(block).items()
    }
