"""The results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from bench.options import Options
from bench.results import NIGHTSHIFT, Figure, Key, Results
from bench.targets import targets

PACKAGES = {"DuckDB": "duckdb", "dlt": "dlt", "ConnectorX": "connectorx", "reladiff": "reladiff", "dbt": "dbt-core"}
PACKAGES |= {"pydbzengine": "pydbzengine"}


def report(results: Results, options: Options) -> str:
    measured = ["Source", "Case", "Side", "Runs", "Wall s", "Range", "CPU s", "Server CPU s", "Peak MB"]
    return "\n\n".join(
        [
            setting(results, options),
            "Medians, with the ratio to Nightshift in brackets. The outputs held the source's rows.",
            table(measured, (measurement(results, key) for key in results.samples)),
            table(["Source", "Target", "Bound", "Reached", "Holds"], verdicts(results, options)),
        ]
    )


def setting(results: Results, options: Options) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    machine = f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB"
    versions = [*results.versions, *(f"{title} {version(package)}" for title, package in PACKAGES.items())]
    return f"TPC-H scale {options.scale:g}, on {machine}. {', '.join(versions)}."


def measurement(results: Results, key: Key) -> list[str]:
    def cell(figure: Figure, places: int = 2) -> str:
        median = results.median(key, figure)
        ratio = results.ratio(key, key._replace(side=NIGHTSHIFT), figure) if key.side != NIGHTSHIFT else None
        return "" if median is None else f"{median:.{places}f}" + ("" if ratio is None else f" ({ratio:.2f})")

    walls = results.values(key, "wall")
    spread = f"{min(walls):.2f} to {max(walls):.2f}"
    return [*key, str(len(walls)), cell("wall"), spread, cell("cpu"), cell("server_cpu"), cell("megabytes", 0)]


def verdicts(results: Results, options: Options) -> Iterator[list[str]]:
    for target in targets(results, options.scale):
        if (reached := target.reached) is not None:
            verdict = "yes" if target.holds(reached) else "**no**"
            yield [target.source, target.what, f"{target.sense} {target.bound:g}", f"{reached:.2f}", verdict]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
