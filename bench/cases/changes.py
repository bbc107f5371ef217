"""`changes: log` on the local stack: many changes against pg_recvlogical and Debezium, and few at two sizes."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench import churn, digest
from bench.cases.stack import instant, local_stack
from bench.churn import Churn
from bench.command import Failure, python, say
from bench.measure import Sample, measure, peak_of_programs
from bench.options import Options
from bench.orders import Orders
from bench.peers.debezium import ANSWER
from bench.project import Project
from bench.results import DEBEZIUM, FEW_CHANGES, RECVLOGICAL, TENFOLD, WITH_LOADING, Results, fetching, log_reading
from bench.servers.logical import PEER_SLOT, Logical

SETTINGS = {"columns": "all", "changes": "log", "deletes": "remove", "reconcile": "never", "deep_copy": "never"}


@dataclass(frozen=True)
class Night:
    """A run, and the seconds of its parts."""

    whole: Sample
    log: float
    fetch: float
    moment: float


@dataclass(frozen=True)
class Bench:
    server: Logical
    project: Project
    warehouse: str
    options: Options
    results: Results

    def make(self, changes: Churn) -> str:
        """Gives the log's end."""
        self.server.client(changes.sql()).run()
        return self.server.settle()

    def night(self, changes: Churn) -> Night:
        name, answer = changes.table.name, self.project.folder / "answer.json"
        with peak_of_programs(self.project.folder) as peak:
            sample = measure(self.project.command("run", "--select", name, "--json"), self.server.pid, answer)
        report = json.loads(answer.read_text())
        (table,), tasks = report["tables"], {each["task"]: each for each in report["sources"]}
        log, moment = tasks["log of bench"], tasks["moment of bench"]
        # A table that the log cannot vouch for is read whole, and the run succeeds all the same.
        expected = {**changes.counts, "extracted": changes.changes - changes.counts["deleted"]}
        if (found := {count: table[count] for count in expected}) != expected:
            raise Failure(f"{name} had {found}, not {expected}: {[*log['warnings'], *table['warnings']]}")
        fetch = [step for step in table["steps"] if step["step"] in ("survey", "extract")]
        return Night(replace(sample, cpu=None, megabytes=peak.megabytes), span([log]), span(fetch), span([moment]))

    def require_equal(self, table: Orders) -> None:
        described = churn.described(table)
        source = digest.of_warehouse(described, self.server.url, "public")
        source.require(digest.of_warehouse(described, self.warehouse, "original"), f"the warehouse's {table.name}")

    def few_changes(self, small: Orders, large: Orders) -> None:
        """The first round only warms the functions."""
        for turn in range(self.options.rounds + 1):
            for table, key in [(small, FEW_CHANGES), (large, FEW_CHANGES._replace(side=TENFOLD))]:
                changes = Churn(table, churn.FEW)
                self.make(changes)
                night = self.night(changes)
                if turn:
                    self.results.add(key, replace(night.whole, wall=night.log + night.fetch + night.moment))
        self.require_equal(small)
        self.require_equal(large)

    def many_changes(self, changes: Churn) -> None:
        reading, fetched = log_reading(changes.changes), fetching(changes.changes)
        for turn in range(self.options.rounds):
            end = self.make(changes)
            if "client" in self.options.peers:
                self.results.add(reading._replace(side=RECVLOGICAL), self.recvlogical(end))
            if "debezium" in self.options.peers and turn < self.options.slow_rounds:
                self.results.add(fetched._replace(side=DEBEZIUM), self.debezium(changes.changes))
            night = self.night(changes)
            self.results.add(reading, Sample(night.log))
            self.results.add(fetched, replace(night.whole, wall=night.log + night.fetch))
            self.results.add(fetched._replace(side=WITH_LOADING), Sample(night.whole.wall))
        self.require_equal(changes.table)

    def recvlogical(self, end: str) -> Sample:
        with self.server.peer_slot():
            sample = measure(self.server.receive(end), self.server.pid)
            if self.server.of_peer_slot(f"confirmed_flush_lsn >= '{end}'") != "t":
                raise Failure(f"pg_recvlogical stopped before {end}")
        return sample

    def debezium(self, changes: int) -> Sample:
        arguments = [PEER_SLOT, self.server.publication(), str(changes), str(self.project.folder)]
        with self.server.peer_slot():
            sample = measure(python("bench.peers.debezium", *arguments, SOURCE=self.server.url), self.server.pid)
        answer = json.loads((self.project.folder / ANSWER).read_text())
        if answer["events"] != changes:
            raise Failure(f"Debezium gave {answer['events']} events for {changes} changes")
        return Sample(answer["seconds"], server_cpu=sample.server_cpu)


def span(records: list[Any]) -> float:
    return max(instant(each["ended"]) for each in records) - min(instant(each["started"]) for each in records)


def run(options: Options, scratch: Path, results: Results) -> None:
    small, large = tables = churn.tables(options.scale)
    with Logical(options.folder / "logical").running() as server:
        if (version := f"{server.title} {server.version}") not in results.versions:
            results.versions.append(version)
        for table in tables:
            server.fill_orders(table)
        settings = {table.name: SETTINGS for table in tables}
        project = Project(options.program, scratch / "changes", server.kind, settings, server.url)
        server.client(project.command("changes", "setup", "bench").run()).run()
        with local_stack(project) as variables:
            say(f"Loading {small.name} and {large.name} into the warehouse")
            project.command("run").run()
            bench = Bench(server, project, variables["NIGHTSHIFT_WAREHOUSE_URL"], options, results)
            # First, since the server reads some of the log again that came before a slot's position.
            bench.few_changes(small, large)
            bench.many_changes(Churn(large, churn.many(options.scale)))
