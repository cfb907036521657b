"""Work on users' files, each piece in a process of its own, so that no crash reaches the page."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil

from macstate.core.errors import InputError
from macstate.web.runs import ACTIVE, Runs

_AT_ONCE = min(max(os.cpu_count() or 1, 2), 4)
_PROGRESS = re.compile(r"(\d+)% done")
_KEPT_LINES = 20


class Jobs:
    def __init__(self, runs: Runs) -> None:
        self._runs, self._queue = runs, ThreadPoolExecutor(_AT_ONCE)
        self._looking = threading.Semaphore(_AT_ONCE)
        self._tasks: dict[str, Future] = {}
        self._processes: dict[psutil.Popen, str] = {}
        self._spare = _worker()

    def _spawn(self, run: str, **work: Any) -> psutil.Popen:
        """Hand the work to a process that has already started, and start the next."""
        with self._runs.lock:
            folder = self._runs.path(run) / "files"
            process = self._spare if self._spare.poll() is None else _worker()
            self._processes[process], self._spare = run, _worker()
        with suppress(OSError), process.stdin:  # If it was killed just now, its status says so.
            json.dump({"folder": str(folder), **work}, process.stdin)
        return process

    def detect(self, run: str, request: dict[str, Any]) -> dict[str, Any]:
        with self._looking, self._spawn(run, detect=request) as process:
            said = process.stdout.read().splitlines()
        del self._processes[process]
        if process.returncode:
            raise InputError(_failure(process.returncode, said))
        return json.loads(next(line for line in reversed(said) if line.startswith("{")))

    def start(self, run: str, words: Sequence[str], **record: Any) -> None:
        with self._runs.lock:
            if self._runs.get(run)["status"] in ACTIVE:
                raise InputError("This run is still going. Cancel it first.")
            self._runs.update(run, status="waiting", message="", percent=None, **record)
            self._tasks[run] = self._queue.submit(self._work, run, words)

    def _work(self, run: str, words: Sequence[str]) -> None:
        with self._runs.lock:
            record = self._runs.get(run)
            if record["status"] != "waiting":
                return
            process = self._spawn(run, words=[*words, f"--out=../out/{record['analysis']}"])
            self._runs.update(run, status="running")
        said: deque[str] = deque(maxlen=_KEPT_LINES)
        with process:
            for line in process.stdout:
                said.append(line.rstrip())
                if share := _PROGRESS.fullmatch(said[-1]):
                    with suppress(OSError):  # The job itself reports a full disk.
                        self._runs.update(run, percent=int(share[1]))
        del self._processes[process]
        with self._runs.lock:
            if self._runs.get(run)["status"] == "running":
                failure = _failure(process.returncode, said) if process.returncode else ""
                self._runs.update(run, status="failed" if failure else "done", message=failure)

    def cancel(self, run: str) -> None:
        with self._runs.lock:
            if self._runs.get(run)["status"] in ACTIVE:
                self._runs.update(run, status="cancelled", message="Cancelled.")
            for process in [process for process, own in self._processes.copy().items() if own == run]:
                with suppress(psutil.NoSuchProcess):
                    for member in [*process.children(recursive=True), process]:
                        member.kill()
        if (task := self._tasks.pop(run, None)) and not task.cancel():
            task.result()

    def close(self) -> None:
        self._queue.shutdown(wait=False, cancel_futures=True)
        for run in set(self._processes.copy().values()):
            self.cancel(run)
        with self._spare, suppress(psutil.NoSuchProcess):
            self._spare.kill()


def _worker() -> psutil.Popen:
    # -P: an upload called numpy.py lies in the working folder, and must not be imported.
    return psutil.Popen(
        [sys.executable, "-P", "-m", "macstate.web.worker"],
        env={"OPENBLAS_NUM_THREADS": "1"} | os.environ | {"PYTHONUTF8": "1", "PYTHONSAFEPATH": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def _failure(status: int, said: Sequence[str]) -> str:
    text = "\n".join(said)
    if status == 2 and "Error: " in text:
        return text.partition("Error: ")[2]
    if status not in (1, 2) or "MemoryError" in text:
        return "The job was stopped, most likely for lack of memory. Close other programs, or use fewer cells."
    return f"macstate failed on this input, which is a fault of ours: {said[-1] if said else status}"
