"""Incremental marts on the local stack, against building them from nothing."""

import json
from pathlib import Path

from bench.cases.stack import instant, local_stack
from bench.command import Failure, say
from bench.measure import Sample
from bench.options import Options
from bench.project import Project
from bench.results import MARTS, NIGHTSHIFT, REBUILD, Key, Results
from bench.servers.server import Server

ROWS_AT_SCALE_1 = 10_000_000
ONE_IN = 1000

VIEWS = """
CREATE TABLE page_views (
    id bigint PRIMARY KEY, user_id integer, seen_at timestamptz, url varchar(200), agent varchar(100)
);
INSERT INTO page_views
SELECT n, n % 50000, '2026-01-01Z'::timestamptz + n * interval '10 seconds',
    'https://example.com/' || (ARRAY['shop', 'blog', 'help'])[1 + n % 3] || '/' || n % 997 || '?utm_source=s' || n % 11,
    'Mozilla/5.0 ' || (ARRAY['Firefox', 'Chrome', 'Safari'])[1 + n % 3] || '/' || 100 + n % 40
FROM generate_series(1, {rows}) AS n
"""
LATEST = """ FROM {{ ref('page_views') }}
{% if is_incremental() %} WHERE _loaded_at > (SELECT MAX(_loaded_at) FROM {{ this }}) {% endif %}"""
SELECTS = {
    "parsed": """SELECT id, user_id, _loaded_at,
    CAST(CONVERT_TIMEZONE('Asia/Tokyo', seen_at AT TIME ZONE 'UTC') AS DATE) AS day,
    SPLIT_PART(url, '/', 4) AS section,
    REGEXP_SUBSTR(url, 'utm_source=([^&]+)', 1, 1, 'e') AS campaign,
    REGEXP_SUBSTR(agent, 'Firefox|Chrome|Safari') AS browser,
    MD5(user_id || agent) AS device""",
    "copied": "SELECT *",
}


def run(server: Server, options: Options, scratch: Path, results: Results) -> None:
    rows = max(round(ROWS_AT_SCALE_1 * options.scale), ONE_IN)
    server.make_once("page_views", lambda: fill(server, rows))
    settings = {"page_views": {"columns": "all", "loaded_at": True, "deep_copy": "never"}}
    project = Project(options.program, scratch / "marts", server.kind, settings, server.url)
    (project.folder / "marts").mkdir()
    for name, select in SELECTS.items():
        (project.folder / f"marts/{name}.sql").write_text(select + LATEST)
        (project.folder / f"marts/{name}.yaml").write_text("materialized: incremental\nkey: id\n")

    def contents(name: str) -> str:
        digest = "SUM(STRTOL(LEFT(MD5(id || '/' || user_id), 8), 16))"
        return project.command("sql", f"SELECT COUNT(*), {digest} FROM mart.{name}", "--json").run()

    with local_stack(project):
        say("Loading page_views into the warehouse")
        project.command("run").run()
        for turn in range(options.slow_rounds):
            server.client(f"UPDATE page_views SET user_id = user_id + 1 WHERE id % {ONE_IN} = {turn}").run()
            project.command("run", "--select", "page_views", "--only").run()
            for name, case in MARTS.items():
                seconds, updated = build(project, "run", "--select", name)
                if updated != rows // ONE_IN:
                    raise Failure(f"mart.{name} was not added to: it updated {updated} rows")
                results.add(Key(server.title, case, NIGHTSHIFT), Sample(seconds))
                added = contents(name)
                results.add(Key(server.title, case, REBUILD), Sample(build(project, "reload", name)[0]))
                if added != contents(name):
                    raise Failure(f"mart.{name} differed from its full build")


def fill(server: Server, rows: int) -> None:
    server.client("DROP TABLE IF EXISTS page_views; " + VIEWS.format(rows=rows)).run()


def build(project: Project, *command: str) -> tuple[float, int]:
    """The seconds of the mart's step, and the rows that it updated."""
    mart = json.loads(project.command(*command, "--json").run())["tables"][0]
    step = mart["steps"][-1]
    return instant(step["ended"]) - instant(step["started"]), mart["updated"]
