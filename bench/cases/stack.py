"""`lineitem` into the local warehouse: against dlt, and against itself with slow uploads."""

import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from bench import data, digest
from bench.command import Failure, python, say
from bench.measure import Sample, measure
from bench.options import Options
from bench.peers.dlt_load import SCHEMA
from bench.project import Project
from bench.proxy import Proxy
from bench.results import DELAYED, DLT, EXTRACT_STEP, LOAD, NIGHTSHIFT, Key, Results
from bench.servers.server import Server
from bench.tables import LINEITEM

PUT_DELAY_SECONDS = 0.05


def run(server: Server, options: Options, scratch: Path, results: Results) -> None:
    file = data.csv_file(LINEITEM, options)
    server.fill(LINEITEM, file)
    rows = digest.of_source(LINEITEM, file)
    project = Project(options.program, scratch / "stack", server.kind, {LINEITEM.name: {"columns": "all"}}, server.url)

    def note(case: str, side: str, seconds: float) -> None:
        results.add(Key(server.title, case, side), Sample(seconds))

    proxy = Proxy()
    project.variables["NIGHTSHIFT_LOCAL_S3_PORT"] = str(proxy.port)
    with proxy.running(), local_stack(project) as variables:
        proxy.forward_to = urlsplit(variables["AWS_ENDPOINT_URL"]).port or 0
        warehouse = variables["NIGHTSHIFT_WAREHOUSE_URL"]
        # The functions' cold starts would otherwise count against the side without the delay.
        reload(project)
        for turn in range(options.slow_rounds):
            proxy.delay = 0
            whole, extract_step = reload(project)
            note(LOAD, NIGHTSHIFT, whole)
            if turn == 0:
                rows.require(digest.of_warehouse(LINEITEM, warehouse, "original"), "Nightshift's load")
            if "overlap" in options.cases:
                if not proxy.puts:
                    raise Failure("The functions sent no upload through NIGHTSHIFT_LOCAL_S3_PORT")
                proxy.delay = PUT_DELAY_SECONDS
                note(EXTRACT_STEP, NIGHTSHIFT, extract_step)
                note(EXTRACT_STEP, DELAYED, reload(project)[1])
                if turn == 0:
                    rows.require(digest.of_warehouse(LINEITEM, warehouse, "original"), "Nightshift's delayed load")
            if "load" in options.cases and "dlt" in options.peers:
                state = scratch / "dlt"
                state.mkdir()
                dlt = python("bench.peers.dlt_load", LINEITEM.name, state, SOURCE=server.url, WAREHOUSE=warehouse)
                note(LOAD, DLT, measure(dlt).wall)
                shutil.rmtree(state)
                if turn == 0:
                    rows.require(digest.of_warehouse(LINEITEM, warehouse, SCHEMA), "dlt's load")


@contextmanager
def local_stack(project: Project) -> Iterator[dict[str, str]]:
    """Gives what `local env` prints."""
    say("Starting the local stack")
    try:
        project.command("local", "up").run()
        yield json.loads(project.command("local", "env", "--json").run())["env"]
    finally:
        project.command("local", "down", "--delete").run()


def reload(project: Project) -> tuple[float, float]:
    """The seconds of the whole command, and of its extract step."""
    started = time.perf_counter()
    answer = project.command("reload", LINEITEM.name, "--json").run()
    whole = time.perf_counter() - started
    step = next(step for step in json.loads(answer)["tables"][0]["steps"] if step["step"] == "extract")
    return whole, instant(step["ended"]) - instant(step["started"])


def instant(text: str) -> float:
    """Python 3.10 reads neither nanoseconds nor a `Z`."""
    fraction = re.search(r"\.\d+", text)
    return datetime.fromisoformat(f"{text[:19]}+00:00").timestamp() + (float(fraction[0]) if fraction else 0)
