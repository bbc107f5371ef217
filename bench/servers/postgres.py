"""PostgreSQL, with enough shared memory to hold the tables."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from bench.command import Command, Failure
from bench.orders import Orders
from bench.servers.server import Server
from bench.tables import COPIES, LINEITEM, NULL, TENFOLD_VIEW, Table

SETTINGS = ("listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=3GB", "autovacuum=off")


def programs() -> Path:
    """Debian and Red Hat keep the server's programs off PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *Path("/usr").glob("pgsql-*/bin/initdb")]
    if not found:
        raise Failure("PostgreSQL is not installed")
    return max(found, key=lambda path: [int(number) for number in re.findall(r"\d+", str(path))]).parent


class Postgres(Server):
    title = "PostgreSQL"
    kind = "postgres"
    database = "postgres"
    stop_signal = signal.SIGINT
    settings: tuple[str, ...] = SETTINGS

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.programs = programs()
        # PostgreSQL refuses to run as root.
        self.owner = pwd.getpwnam("nobody") if os.getuid() == 0 else None

    def spawn(self, command: Command, log: int) -> subprocess.Popen[bytes]:
        owner = self.owner
        return subprocess.Popen(
            command.words,
            env=command.environment(),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            user=owner.pw_uid if owner else None,
            group=owner.pw_gid if owner else None,
            extra_groups=[] if owner else None,
            start_new_session=True,
        )

    def home(self) -> Path:
        """`nobody` cannot reach root's cache, so for root this is a link into /var/tmp."""
        if not self.owner:
            return self.folder
        link = self.folder / "home"
        if not link.exists() or link.stat().st_uid != self.owner.pw_uid:
            link.unlink(missing_ok=True)
            link.symlink_to(tempfile.mkdtemp(prefix="nightshift-bench-", dir="/var/tmp"))
            os.chown(link, self.owner.pw_uid, self.owner.pw_gid)
        return link.resolve()

    def start(self, log: int) -> subprocess.Popen[bytes]:
        data = self.home() / "data"
        if not data.exists():
            aside, secret = data.with_name("aside"), data.with_name("password")
            shutil.rmtree(aside, ignore_errors=True)
            secret.write_text(self.password)
            secret.chmod(0o644)
            choices = ["--encoding=UTF8", "--locale=C", "--auth=scram-sha-256", f"--username={self.user}"]
            initdb = Command([self.programs / "initdb", *choices, f"--pwfile={secret}", "--no-sync", aside])
            if self.spawn(initdb, log).wait():
                raise initdb.failure((self.folder / "log").read_bytes())
            aside.rename(data)
        settings = [f"--{setting}" for setting in [*self.settings, f"port={self.port}"]]
        return self.spawn(Command([self.programs / "postgres", "-D", data, *settings]), log)

    def program(self, name: str, *arguments: str) -> Command:
        address = ["--host=127.0.0.1", f"--port={self.port}", f"--username={self.user}", f"--dbname={self.database}"]
        variables = {"PGPASSWORD": self.password, "PGCLIENTENCODING": "UTF8"}
        return Command([self.programs / name, *address, *arguments], variables)

    def client(self, sql: str) -> Command:
        return self.program("psql", "-XAtq", "--command", sql)

    def dump(self, table: str) -> Command:
        return self.client(f"COPY {table} TO STDOUT")

    def load(self, table: Table, file: Path) -> None:
        self.client(table.create(json="jsonb")).run()
        path = str(file).replace("'", "''")
        self.client(f"\\copy {table.name} FROM '{path}' (FORMAT csv, HEADER, NULL '{NULL}')").run()
        self.client(f"VACUUM (FREEZE, ANALYZE) {table.name}").run()
        self.client("CHECKPOINT").run()

    def make_orders(self, table: Orders) -> None:
        numbers, stamp = (
            f"generate_series(1::bigint, {table.rows}) seq",
            "timestamptz '2024-01-01Z' + seq * interval '1s'",
        )
        indexes = f"ALTER TABLE {table.name} ADD PRIMARY KEY (id); CREATE INDEX ON {table.name} (updated_at)"
        self.client(f"{table.create('timestamptz')}; {table.insert(numbers, stamp)}; {indexes}").run()
        self.client(f"VACUUM (FREEZE, ANALYZE) {table.name}").run()
        self.client("CHECKPOINT").run()

    def create_tenfold(self) -> None:
        scans = " UNION ALL ".join([f"SELECT * FROM {LINEITEM.name}"] * COPIES)
        self.client(f"CREATE OR REPLACE VIEW {TENFOLD_VIEW} AS {scans}").run()
