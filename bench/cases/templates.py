"""`check` of a project of templated models, against `dbt parse` of the project that it was imported from."""

import json
import sys
from pathlib import Path

from bench.command import Command, Failure
from bench.measure import measure
from bench.options import Options
from bench.project import Project
from bench.results import DBT, DBT_WARM, NIGHTSHIFT, TEMPLATES, Results

MODELS = 500
MACROS = "{% macro dollars(cents) %}ROUND({{ cents }} / 100.0, {{ var('places') }}){% endmacro %}"
FIRST = "SELECT 1 AS id, 'card' AS method, 100 AS amount"
MODEL = """{{ config(materialized='KIND') }}
WITH paid AS (SELECT * FROM {{ ref('ONE') }}), known AS (SELECT id FROM {{ ref('OTHER') }})
SELECT
    paid.id,
    {% for method in ['card', 'coupon', 'transfer', 'gift'] %}
    SUM(CASE WHEN method = '{{ method }}' THEN {{ dollars('amount') }} END) AS {{ method }}_amount,
    {% endfor %}
    MAX(method) AS method,
    SUM(amount) AS amount
FROM paid JOIN known ON known.id = paid.id
GROUP BY paid.id
"""
# `parse` does not connect.
PROFILE = {"type": "postgres", "host": "127.0.0.1", "port": 9, "user": "u", "pass": "", "dbname": "d", "schema": "s"}


def run(options: Options, scratch: Path, results: Results) -> None:
    theirs, project = scratch / "dbt", Project(options.program, scratch / "imported", "postgres", {})
    for path, text in files().items():
        (theirs / path).parent.mkdir(parents=True, exist_ok=True)
        (theirs / path).write_text(text)
    imported = json.loads(project.command("import", "dbt", theirs, "--json").run())
    if (imported["models"] + imported["marts"], imported["checks"]) != (MODELS, 2 * MODELS):
        raise Failure(f"the import left something out: {imported['left_out']}")

    def parse(*flags: str) -> Command:
        words: list[str | Path] = [Path(sys.executable).with_name("dbt"), "--no-version-check", "parse", *flags]
        return Command([*words, "--project-dir", theirs, "--profiles-dir", theirs], {"DO_NOT_TRACK": "1"})

    for turn in range(options.rounds):
        results.add(TEMPLATES._replace(side=NIGHTSHIFT), measure(project.command("check")))
        if turn < options.slow_rounds and "dbt" in options.peers:
            results.add(TEMPLATES._replace(side=DBT), measure(parse("--no-partial-parse")))
            results.add(TEMPLATES._replace(side=DBT_WARM), measure(parse()))


def files() -> dict[str, str]:
    found = {
        "dbt_project.yml": "name: bench\nprofile: bench\nvars: {places: 2}\n",
        "profiles.yml": json.dumps({"bench": {"target": "one", "outputs": {"one": PROFILE}}}),
        "macros/dollars.sql": MACROS,
    }
    for number in range(MODELS):
        kind = "table" if number % 3 else "view"
        model = MODEL.replace("KIND", kind).replace("ONE", f"m{number // 2}").replace("OTHER", f"m{number // 3}")
        columns = [{"name": "id", "description": "The payment", "data_tests": ["unique", "not_null"]}]
        found[f"models/m{number}.sql"] = model if number else FIRST
        found[f"models/m{number}.yml"] = json.dumps({"models": [{"name": f"m{number}", "columns": columns}]})
    return found
