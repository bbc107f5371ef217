"""A missed target is reported. Only unequal rows, or a side that fails, end the run with an error."""

import fcntl
import signal
import sys
import tempfile
from pathlib import Path

from bench.cases import changes, database, file, marts, reconcile, stack, templates
from bench.command import Failure
from bench.options import WITHOUT_SERVER, Options, parse
from bench.report import report
from bench.results import Results
from bench.servers.mariadb import Mariadb
from bench.servers.postgres import Postgres
from bench.servers.server import Server

SERVERS: dict[str, type[Server]] = {"postgres": Postgres, "mariadb": Mariadb}


def run(options: Options, scratch: Path) -> Results:
    results = Results()
    file.run(options, scratch, results)
    if "templates" in options.cases:
        templates.run(options, scratch, results)
    for engine in options.engines if set(options.cases).difference(WITHOUT_SERVER) else []:
        with SERVERS[engine](options.folder / engine).running() as server:
            results.versions.append(f"{server.title} {server.version}")
            database.run(server, options, scratch, results)
            if engine == options.engines[0] and {"load", "overlap"}.intersection(options.cases):
                stack.run(server, options, scratch, results)
            if engine == "postgres" and "incremental" in options.cases:
                marts.run(server, options, scratch, results)
            if "reconcile" in options.cases:
                reconcile.run(server, options, scratch, results)
    if "changes" in options.cases:
        changes.run(options, scratch, results)
    return results


def main() -> None:
    options = parse()
    # These then unwind as Ctrl-C does, which stops the servers.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    options.folder.mkdir(parents=True, exist_ok=True)
    with (options.folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another benchmark is using {options.folder}") from None
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=options.folder) as scratch:
            print(report(run(options, Path(scratch)), options))


try:
    main()
except Failure as failure:
    sys.exit(f"error: {failure}")
except KeyboardInterrupt:
    sys.exit(130)
