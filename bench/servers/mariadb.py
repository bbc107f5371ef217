"""MariaDB, with a buffer pool that holds the tables."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

from bench.command import Command, Failure
from bench.orders import Orders
from bench.servers.server import Server
from bench.tables import COPIES, LINEITEM, TENFOLD_VIEW, Table

SETTINGS = [
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--character-set-server=utf8mb4",
    "--innodb-buffer-pool-size=3G",
    # With a join buffer, the tenfold view would scan its table only once.
    "--join-cache-level=0",
]


def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/libexec")
    if not found:
        raise Failure(f"MariaDB's {name} is not installed")
    return found


class Mariadb(Server):
    title = "MariaDB"
    kind = "mysql"
    database = "bench"
    stop_signal = signal.SIGTERM

    def start(self, log: int) -> subprocess.Popen[bytes]:
        data, aside, init = self.folder / "data", self.folder / "aside", self.folder / "init.sql"
        if not data.exists():
            shutil.rmtree(aside, ignore_errors=True)
            install = program("mariadb-install-db")
            Command([install, "--no-defaults", f"--datadir={aside}", "--skip-test-db", "--force"]).run()
            aside.rename(data)
        init.write_text(
            f"CREATE DATABASE IF NOT EXISTS {self.database};\n"
            f"GRANT ALL ON *.* TO {self.user} IDENTIFIED BY '{self.password}';\n"
        )
        # The socket's path is relative to the data, since a whole one may be too long.
        places = [f"--datadir={data}", f"--init-file={init}", f"--port={self.port}", "--socket=socket"]
        as_root = ["--user=root"] if os.getuid() == 0 else []
        return subprocess.Popen(
            [program("mariadbd"), "--no-defaults", *places, *SETTINGS, *as_root],
            env=Command([]).environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def client(self, sql: str) -> Command:
        address = ["--host=127.0.0.1", f"--port={self.port}", f"--user={self.user}", f"--database={self.database}"]
        manner = ["--quick", "--batch", "--skip-column-names", "--local-infile", "--default-character-set=utf8mb4"]
        words = [program("mariadb"), "--no-defaults", *address, *manner, "--execute", sql]
        return Command(words, {"MYSQL_PWD": self.password})

    def dump(self, table: str) -> Command:
        return self.client(f"SELECT * FROM {table}")

    def load(self, table: Table, file: Path) -> None:
        path = str(file).replace("\\", "\\\\").replace("'", "''")
        self.client(
            f"{table.create(json='json')}; LOAD DATA LOCAL INFILE '{path}' INTO TABLE {table.name} "
            "CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY '' IGNORE 1 LINES; "
            f"ANALYZE TABLE {table.name}"
        ).run()

    def make_orders(self, table: Orders) -> None:
        rows = table.insert(f"seq_1_to_{table.rows}", "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL seq SECOND")
        indexes = f"ALTER TABLE {table.name} ADD PRIMARY KEY (id), ADD KEY (updated_at)"
        self.client(f"{table.create('datetime(6)')}; {rows}; {indexes}; ANALYZE TABLE {table.name}").run()

    def create_tenfold(self) -> None:
        # A UNION would be copied into a temporary table first.
        scans = f"SELECT l.* FROM seq_1_to_{COPIES} STRAIGHT_JOIN {LINEITEM.name} l"
        self.client(f"CREATE OR REPLACE ALGORITHM = MERGE VIEW {TENFOLD_VIEW} AS {scans}").run()
