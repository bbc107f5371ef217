"""Each target, and the figure that a run reached."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bench import churn, orders
from bench.results import (
    CLIENT,
    DBT,
    DEBEZIUM,
    DELAYED,
    DLT,
    DUCKDB,
    EXTRACT_STEP,
    FEW_CHANGES,
    FILES,
    HASHED,
    LOAD,
    MARTS,
    NIGHTSHIFT,
    REBUILD,
    RECVLOGICAL,
    RELADIFF,
    TEMPLATES,
    TENFOLD,
    Key,
    Results,
    fetching,
    log_reading,
    quiet,
    strays,
)
from bench.servers.mariadb import Mariadb
from bench.servers.postgres import Postgres
from bench.tables import LINEITEM


@dataclass(frozen=True)
class Target:
    source: str
    what: str
    reached: float | None
    sense: Literal["at most", "under", "at least", "over"]
    bound: float

    def holds(self, reached: float) -> bool:
        verdicts = {"at most": operator.le, "under": operator.lt, "at least": operator.ge, "over": operator.gt}
        return bool(verdicts[self.sense](reached, self.bound))


def targets(results: Results, scale: float) -> Iterator[Target]:
    yield from of_database(results, Postgres.title, client=1.1, duckdb=4, dlt=12)
    yield from of_database(results, Mariadb.title, client=1.3, duckdb=5, dlt=10)
    for extension, source in FILES.items():
        yield from of_file(results, source, duckdb=3 if extension == "parquet" else 2)
    for source in (Postgres.title, Mariadb.title):
        for table in orders.at_scale(scale):
            yield from of_reconciling(results, source, table)
    yield from of_changes(results, churn.many(scale))
    for case in MARTS.values():
        added = Key(Postgres.title, case, NIGHTSHIFT)
        share = results.ratio(added, added._replace(side=REBUILD))
        yield Target(Postgres.title, f"{case}: time over a full build's", share, "at most", 0.1)
    faster = results.ratio(TEMPLATES._replace(side=DBT), TEMPLATES)
    yield Target(TEMPLATES.source, f"{TEMPLATES.case}: times faster than dbt", faster, "at least", 10)


def of_file(results: Results, source: str, duckdb: float) -> Iterator[Target]:
    own = Key(source, LINEITEM.name, NIGHTSHIFT)
    peaks = [*results.values(own, "megabytes"), *results.values(own._replace(side=TENFOLD), "megabytes")]
    yield Target(source, "Times faster than DuckDB", results.ratio(own._replace(side=DUCKDB), own), "at least", duckdb)
    yield Target(source, "Peak memory in MB, at any size", max(peaks, default=None), "at most", 128)


def of_reconciling(results: Results, source: str, table: orders.Orders) -> Iterator[Target]:
    night, finding = Key(source, quiet(table), NIGHTSHIFT), Key(source, strays(table), NIGHTSHIFT)
    cost = results.ratio(night, night._replace(side=CLIENT), "server_cpu")
    faster = results.ratio(finding._replace(side=RELADIFF), finding)
    peak = max([*results.values(night, "megabytes"), *results.values(finding, "megabytes")], default=None)
    yield Target(source, f"{night.case}: server CPU over a dump's", cost, "at most", 0.5)
    yield Target(source, f"{night.case}: percent of its bytes moved", results.percents.get(night), "at most", 1)
    yield Target(source, f"{finding.case}: times faster than reladiff", faster, "at least", 3)
    yield Target(source, f"{finding.case}: percent of its rows staged", results.percents.get(finding), "at most", 1)
    yield Target(source, f"reconciling {table.title}: peak memory in MB", peak, "at most", 64)


def of_changes(results: Results, many: int) -> Iterator[Target]:
    source, reading, fetched = Postgres.title, log_reading(many), fetching(many)
    few, tenfold = FEW_CHANGES, FEW_CHANGES._replace(side=TENFOLD)
    slower = results.ratio(reading, reading._replace(side=RECVLOGICAL))
    faster = results.ratio(fetched._replace(side=DEBEZIUM), fetched)
    peak = max((peak for key in (fetched, few, tenfold) for peak in results.values(key, "megabytes")), default=None)
    longer, dearer = results.ratio(tenfold, few), results.ratio(tenfold, few, "server_cpu")
    yield Target(source, f"{reading.case}: time over pg_recvlogical's", slower, "at most", 1.2)
    yield Target(source, f"{fetched.case}: times faster than Debezium", faster, "at least", 3)
    yield Target(source, "changes from the log: peak memory in MB", peak, "under", 128)
    yield Target(source, f"{few.case}: times as long at ten times the rows", longer, "at most", 1.5)
    yield Target(source, f"{few.case}: times the server CPU at ten times the rows", dearer, "at most", 1.5)


def of_database(results: Results, source: str, client: float, duckdb: float, dlt: float) -> Iterator[Target]:
    def ratio(over: str, under: str, case: str = LINEITEM.name) -> float | None:
        return results.ratio(Key(source, case, over), Key(source, case, under))

    def peak(side: str) -> float | None:
        return max(results.values(Key(source, LINEITEM.name, side), "megabytes"), default=None)

    yield Target(source, "Wall time over the server's client's", ratio(NIGHTSHIFT, CLIENT), "at most", client)
    yield Target(source, "Times faster than DuckDB", ratio(DUCKDB, NIGHTSHIFT), "at least", duckdb)
    yield Target(source, "Times faster than dlt", ratio(DLT, NIGHTSHIFT), "at least", dlt)
    yield Target(source, "Peak memory in MB", peak(NIGHTSHIFT), "at most", 64)
    yield Target(source, "Peak memory in MB, at ten times the rows", peak(TENFOLD), "at most", 64)
    yield Target(source, "Size over that of `gzip -6`", results.sizes.get(source), "at most", 1.15)
    yield Target(source, "Times as long for ten times the rows", ratio(TENFOLD, NIGHTSHIFT), "at most", 11)
    yield Target(source, "Times as long with one column hashed", ratio(HASHED, NIGHTSHIFT), "at most", 1.3)
    yield Target(source, "A full load: times faster than dlt", ratio(DLT, NIGHTSHIFT, LOAD), "over", 1)
    slowed = ratio(DELAYED, NIGHTSHIFT, EXTRACT_STEP)
    yield Target(source, "Times as long to extract with 50 ms more a PUT", slowed, "at most", 1.15)
