"""Reconciling on the local stack: a quiet night against a dump, and a hundred stray rows against reladiff."""

import json
import random
import sys
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from bench import orders
from bench.cases.stack import instant, local_stack
from bench.command import Command, Failure, say
from bench.measure import Sample, measure, peak_of_programs
from bench.options import Options
from bench.orders import Orders
from bench.project import Project
from bench.proxy import Proxy
from bench.results import CLIENT, NIGHTSHIFT, RELADIFF, SEVENTH_NIGHT, WHOLE_RUN, Key, Results, quiet, strays
from bench.servers.postgres import Postgres
from bench.servers.server import Server

SETTINGS = {"columns": "all", "cursor": "updated_at", "deep_copy": "never"}
STRAYS = {"missing": 33, "changed": 33, "extra": 34}
FINDING_STEPS = ("survey", "extract", "copy")


@dataclass(frozen=True)
class Bench:
    server: Server
    project: Project
    # Counts what passes between the functions and the source.
    wire: Proxy
    warehouse: str
    options: Options
    results: Results

    def night(self, table: Orders, *more: str) -> tuple[Sample, Any]:
        """What the run cost, with the functions' memory, and what it says of the table."""
        answer = self.project.folder / "answer.json"
        command = self.project.command("run", "--select", table.name, "--json", *more)
        with peak_of_programs(self.project.folder) as peak:
            sample = measure(command, self.server.pid, answer)
        return replace(sample, cpu=None, megabytes=peak.megabytes), json.loads(answer.read_text())["tables"][0]

    def quiet_nights(self, table: Orders) -> None:
        key, dump = Key(self.server.title, quiet(table), NIGHTSHIFT), self.server.dump(table.name)
        size = dump.bytes_printed()
        for _ in range(self.options.rounds):
            self.wire.relayed = 0
            sample, outcome = self.night(table)
            if outcome["extracted"]:
                raise Failure(f"a quiet night staged {outcome['extracted']} rows of {table.name}")
            self.results.add(key, sample)
            self.results.percents[key] = 100 * self.wire.relayed / size
            self.results.add(key._replace(side=CLIENT), measure(dump, self.server.pid))
        if not isinstance(self.server, Postgres):
            in_a_week = f"{datetime.now(timezone.utc) + timedelta(days=7):%Y-%m-%dT%H:%M:%SZ}"
            self.results.add(key._replace(side=SEVENTH_NIGHT), self.night(table, "--at", in_a_week)[0])

    def stray_rows(self, table: Orders, server: Postgres) -> None:
        """Each round puts back, with old stamps, rows that the one before deleted."""
        key, chance = Key(server.title, strays(table), NIGHTSHIFT), random.Random(1)
        numbers = iter(chance.sample(range(1, table.rows - 600), 100 * (self.options.slow_rounds + 1)))

        def take(kind: str) -> list[int]:
            return [next(numbers) for _ in range(STRAYS[kind])]

        def delete(some: list[int]) -> None:
            server.client(f"DELETE FROM {table.name} WHERE n = ANY (ARRAY{some})").run()

        def insert(some: list[int]) -> None:
            server.client(table.insert(f"unnest(ARRAY{some}::bigint[]) seq", "'2020-01-01'")).run()

        absent = take("extra")
        delete(absent)
        try:
            self.night(table)
            for _ in range(self.options.slow_rounds):
                gone = take("extra")
                insert([absent.pop() for _ in range(STRAYS["missing"])])
                delete(gone)
                absent += gone
                server.client(f"UPDATE {table.name} SET total = total + 1 WHERE n = ANY (ARRAY{take('changed')})").run()
                if "reladiff" in self.options.peers:
                    self.results.add(key._replace(side=RELADIFF), self.reladiff(table, server))
                sample, outcome = self.night(table)
                if outcome["reconciled"] != STRAYS:
                    raise Failure(f"Nightshift found {outcome['reconciled']} in {table.name}, not {STRAYS}")
                steps = [step for step in outcome["steps"] if step["step"] in FINDING_STEPS]
                seconds = max(instant(step["ended"]) for step in steps) - instant(steps[0]["started"])
                self.results.add(key, replace(sample, wall=seconds))
                self.results.add(key._replace(side=WHOLE_RUN), Sample(sample.wall))
                self.results.percents[key] = 100 * outcome["extracted"] / table.rows
        finally:
            insert(absent)

    def reladiff(self, table: Orders, server: Postgres) -> Sample:
        """It gets an index in the warehouse, since it asks there for ranges of keys."""

        def in_warehouse(sql: str) -> None:
            Command([server.programs / "psql", "-Xq", self.warehouse, "--command", sql]).run()

        urls = [url.replace("postgres://", "postgresql://") for url in (server.url, self.warehouse)]
        sides = [urls[0], table.name, urls[1], f"original.{table.name}"]
        choices = ["--key-columns", "id", "--columns", "%", "--threads", "2", "--json"]
        printed = self.project.folder / "differences.jsonl"
        in_warehouse(f"CREATE INDEX for_reladiff ON original.{table.name} (id); ANALYZE original.{table.name}")
        # It breaks its lines at the terminal's width, even in a file.
        command = Command([Path(sys.executable).with_name("reladiff"), *sides, *choices], {"COLUMNS": "10000"})
        sample = measure(command, server.pid, printed)
        in_warehouse("DROP INDEX original.for_reladiff")
        found = {json.loads(line)[1][0] for line in printed.read_text().splitlines()}
        if len(found) != sum(STRAYS.values()):
            raise Failure(f"reladiff found {len(found)} rows in {table.name}")
        return sample


def run(server: Server, options: Options, scratch: Path, results: Results) -> None:
    tables = orders.at_scale(options.scale)
    with Proxy(server.port).running() as wire:
        settings, url = (
            {table.name: SETTINGS for table in tables},
            server.url.replace(f":{server.port}/", f":{wire.port}/"),
        )
        project = Project(options.program, scratch / f"reconcile-{server.kind}", server.kind, settings, url)
        with local_stack(project) as variables:
            bench = Bench(server, project, wire, variables["NIGHTSHIFT_WAREHOUSE_URL"], options, results)
            for table in tables:
                server.fill_orders(table)
                say(f"Loading {table.name} into the warehouse")
                bench.night(table)
                bench.quiet_nights(table)
                if isinstance(server, Postgres):
                    bench.stray_rows(table, server)
