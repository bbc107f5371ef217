"""What the two servers share."""

import secrets
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.command import Command, Failure, say
from bench.orders import Orders
from bench.tables import Table

START_SECONDS = 120
STOP_SECONDS = 60


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server(ABC):
    title: str
    # Nightshift's `type:`, which is also the scheme of the URL.
    kind: str
    stop_signal: signal.Signals
    user = "bench"
    database: str

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        secret = folder / "password"
        if not secret.exists():
            secret.write_text(secrets.token_hex(16))
        self.folder = folder
        self.password = secret.read_text()
        self.port = free_port()
        self.pid = 0
        self.version = ""

    @property
    def url(self) -> str:
        return f"{self.kind}://{self.user}:{self.password}@127.0.0.1:{self.port}/{self.database}"

    @abstractmethod
    def start(self, log: int) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def client(self, sql: str) -> Command: ...

    @abstractmethod
    def dump(self, table: str) -> Command:
        """The fastest way in which the server's own client prints a table."""

    @abstractmethod
    def load(self, table: Table, file: Path) -> None: ...

    @abstractmethod
    def create_tenfold(self) -> None:
        """A view that scans `lineitem` ten times."""

    @abstractmethod
    def make_orders(self, table: Orders) -> None:
        """With a primary key, and an index on its cursor."""

    def fill(self, table: Table, file: Path) -> None:
        self.make_once(table.name, lambda: self.load(table, file))
        # Whichever side went first would otherwise pay for the cold cache.
        self.client(f"SELECT max({list(table.columns)[1]}) FROM {table.name}").run()

    def fill_orders(self, table: Orders) -> None:
        self.make_once(table.name, lambda: self.make_orders(table))

    def make_once(self, name: str, make: Callable[[], None]) -> None:
        self.client("CREATE TABLE IF NOT EXISTS filled (name text)").run()
        if not self.client(f"SELECT name FROM filled WHERE name = '{name}'").run():
            say(f"Loading {name} into {self.title}")
            self.client(f"DROP TABLE IF EXISTS {name} CASCADE").run()
            make()
            self.client(f"INSERT INTO filled VALUES ('{name}')").run()

    @contextmanager
    def running(self) -> Iterator["Server"]:
        with (self.folder / "log").open("wb") as log:
            process = self.start(log.fileno())
        try:
            self.pid = process.pid
            self.wait_until_ready(process)
            yield self
        finally:
            process.send_signal(self.stop_signal)
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()

    def wait_until_ready(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            try:
                self.version = (
                    self.client("SELECT version()").run().removeprefix("PostgreSQL ").split()[0].split("-")[0]
                )
                return
            except Failure:
                time.sleep(0.1)
        raise Failure(f"{self.title} did not start:\n{(self.folder / 'log').read_text()}")
