"""The wall time, CPU time and peak memory of one command, from Linux's own counts."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.command import Command, Failure

POLL_SECONDS = 0.01
# A PostgreSQL backend's time is counted once it has ended and its parent has collected it.
SETTLE_SECONDS = 0.1


@dataclass(frozen=True)
class Sample:
    wall: float
    cpu: float | None = None
    server_cpu: float | None = None
    megabytes: float | None = None


class Peak(threading.Thread):
    """Polls the high-water mark, since `ru_maxrss` would count the memory of the parent, which is this program."""

    def __init__(self, processes: Callable[[], Iterable[Path]], every: float = POLL_SECONDS) -> None:
        super().__init__(daemon=True)
        self.processes = processes
        self.every = every
        self.ended = threading.Event()
        self.megabytes = 0.0

    def run(self) -> None:
        while not self.ended.wait(self.every):
            for process in self.processes():
                with suppress(OSError):
                    if found := re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text()):
                        self.megabytes = max(self.megabytes, int(found[1]) * 1024 / 1e6)


@contextmanager
def peak_of_programs(folder: Path) -> Iterator[Peak]:
    """Of any one process whose program is under `folder`, as a local stack's functions are."""

    def processes() -> Iterator[Path]:
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "exe").readlink().is_relative_to(folder):
                    yield process

    for warm in processes():
        # This starts its high-water mark again.
        (warm / "clear_refs").write_text("5")
    peak = Peak(processes, every=10 * POLL_SECONDS)
    peak.start()
    try:
        yield peak
    finally:
        peak.ended.set()
    if not peak.megabytes:
        raise Failure(f"no function ran from {folder}, so no memory was measured")


def cpu_seconds(pid: int) -> float:
    """Of a process and its ended children."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def measure(command: Command, server: int | None = None, output: Path = Path(os.devnull)) -> Sample:
    before = cpu_seconds(server) if server else 0
    with tempfile.TemporaryFile() as errors, output.open("wb") as printed:
        started = time.perf_counter()
        with subprocess.Popen(
            command.words, env=command.environment(), stdin=subprocess.DEVNULL, stdout=printed, stderr=errors
        ) as process:
            peak = Peak(lambda: [Path(f"/proc/{process.pid}")])
            peak.start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.kill()
                raise
            finally:
                peak.ended.set()
            wall = time.perf_counter() - started
        if status:
            errors.seek(0)
            raise command.failure(errors.read())
    time.sleep(SETTLE_SECONDS)
    return Sample(
        wall, usage.ru_utime + usage.ru_stime, cpu_seconds(server) - before if server else None, peak.megabytes
    )
