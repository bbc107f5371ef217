"""The command line."""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.results import FILES

CASES = ["lineitem", "hash", "tenfold", "wide", "csv", "jsonl", "parquet", "load", "overlap", "reconcile"]
CASES += ["incremental", "templates", "changes"]
# `changes` starts a server of its own.
WITHOUT_SERVER = {*FILES, "templates", "changes"}
ENGINES = ["postgres", "mariadb"]
PEERS = ["client", "duckdb", "dlt", "reladiff", "dbt", "debezium"]


@dataclass(frozen=True)
class Options:
    program: Path
    folder: Path
    scale: float
    rounds: int
    slow_rounds: int
    cases: list[str]
    engines: list[str]
    peers: list[str]


def parse() -> Options:
    parser = argparse.ArgumentParser("bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("program", type=Path, help="the nightshift program")
    parser.add_argument("folder", type=Path, help="where data and servers are kept between runs")
    parser.add_argument("--scale", type=float, default=0.2, help="TPC-H's scale; 0.2 is 1.2 million rows")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each side")
    parser.add_argument("--slow-rounds", type=int, default=2, help="runs of the peers, tenfold, load and overlap")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="what to run")
    parser.add_argument("--without", nargs="+", choices=CASES + ENGINES + PEERS, default=[], help="what to leave out")
    given = parser.parse_args()
    if min(given.scale, given.rounds, given.slow_rounds) <= 0:
        parser.error("the scale and the rounds must be above 0")
    if not given.program.is_file():
        parser.error(f"there is no program at {given.program}")
    if "postgres" in given.without:
        given.without = [*given.without, "changes"]

    def kept(names: list[str]) -> list[str]:
        return [name for name in names if name not in given.without]

    if not kept(given.cases) or not (kept(ENGINES) or WITHOUT_SERVER.intersection(kept(given.cases))):
        parser.error("that leaves nothing to run")
    has_java = shutil.which("java") or os.environ.get("JAVA_HOME")
    if "changes" in kept(given.cases) and "debezium" in kept(PEERS) and not has_java:
        parser.error("Debezium needs Java 17 or later. Install it, or pass --without debezium")
    return Options(
        program=given.program.absolute(),
        folder=given.folder.absolute() / f"scale-{given.scale:g}",
        scale=given.scale,
        rounds=given.rounds,
        slow_rounds=min(given.slow_rounds, given.rounds),
        cases=kept(given.cases),
        engines=kept(ENGINES),
        peers=kept(PEERS),
    )
