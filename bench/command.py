"""Runs other programs, with none of the caller's settings for databases, AWS or Nightshift."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOREIGN = ("AWS_", "NIGHTSHIFT_", "PG", "MYSQL_", "MARIADB_", "DLT_")


class Failure(Exception):
    """Ends the benchmark with a message and no traceback."""


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
        return {**inherited, **self.variables}

    def failure(self, said: bytes) -> Failure:
        return Failure(f"{' '.join(map(str, self.words))} failed:\n{said.decode(errors='replace')[-4000:]}")

    def run(self) -> str:
        done = subprocess.run(self.words, env=self.environment(), stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise self.failure(done.stdout + done.stderr)
        return done.stdout.decode().strip()

    def bytes_printed(self) -> int:
        with subprocess.Popen(self.words, env=self.environment(), stdout=subprocess.PIPE) as process:
            size = sum(map(len, process.stdout or []))
        if process.returncode:
            raise self.failure(b"")
        return size


def python(module: str, *arguments: str | Path, **variables: str) -> Command:
    return Command([sys.executable, "-B", "-m", module, *arguments], {"PYTHONPATH": str(ROOT), **variables})


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
