"""What was measured, by source, case and side."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bench.churn import FEW
from bench.command import say
from bench.measure import Sample
from bench.orders import Orders
from bench.servers.postgres import Postgres

Figure = Literal["wall", "cpu", "server_cpu", "megabytes"]

NIGHTSHIFT = "Nightshift"
CLIENT = "the server's client"
DUCKDB = "DuckDB"
DLT = "dlt"
RELADIFF = "reladiff"
RECVLOGICAL = "pg_recvlogical"
DEBEZIUM = "Debezium"
DBT = "dbt parse"
DBT_WARM = "dbt parse, with its cache and no edit"
REBUILD = "Nightshift, from nothing"
SEVENTH_NIGHT = "Nightshift, on the seventh night"
WHOLE_RUN = "Nightshift, with the mending"
WITH_LOADING = "Nightshift, with the loading"
HASHED = "Nightshift, one column hashed"
TENFOLD = "Nightshift, ten times the rows"
DELAYED = "Nightshift, 50 ms more a PUT"

# By the name of their case, which is their extension.
FILES = {"csv": "CSV file", "jsonl": "JSON lines file", "parquet": "Parquet file"}
# By the name of their mart.
MARTS = {"parsed": "incremental mart that parses URLs", "copied": "incremental mart that only copies"}
LOAD = "full load"
EXTRACT_STEP = "extract step"


def quiet(table: Orders) -> str:
    return f"quiet night, {table.title}"


def strays(table: Orders) -> str:
    return f"100 stray rows, {table.title}"


class Key(NamedTuple):
    source: str
    case: str
    side: str


TEMPLATES = Key("Project files", "500 templated models", NIGHTSHIFT)
FEW_CHANGES = Key(Postgres.title, f"{FEW:,} changes from the log", NIGHTSHIFT)


def log_reading(changes: int) -> Key:
    return Key(Postgres.title, f"{changes:,} changes, reading the log", NIGHTSHIFT)


def fetching(changes: int) -> Key:
    return Key(Postgres.title, f"{changes:,} changes, with their rows", NIGHTSHIFT)


@dataclass
class Results:
    samples: dict[Key, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    # By source: the size of Nightshift's `lineitem` over that of `gzip -6` on the same text.
    sizes: dict[str, float] = field(default_factory=dict)
    # Of a table: the bytes that a quiet night moves, or the rows that are staged for its stray ones.
    percents: dict[Key, float] = field(default_factory=dict)
    versions: list[str] = field(default_factory=list)

    def add(self, key: Key, sample: Sample) -> None:
        say(f"{key.source}, {key.case}, {key.side}: {sample.wall:.2f} s")
        self.samples[key].append(sample)

    def values(self, key: Key, figure: Figure) -> list[float]:
        return [value for sample in self.samples.get(key, []) if (value := getattr(sample, figure)) is not None]

    def median(self, key: Key, figure: Figure) -> float | None:
        values = self.values(key, figure)
        return statistics.median(values) if values else None

    def ratio(self, over: Key, under: Key, figure: Figure = "wall") -> float | None:
        above, below = self.median(over, figure), self.median(under, figure)
        return above / below if above is not None and below else None
