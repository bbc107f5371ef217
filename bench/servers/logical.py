"""A PostgreSQL whose log can be read. It is a server of its own, so that no other case pays for its log or slots."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.command import Command, Failure
from bench.servers.postgres import Postgres
from bench.servers.server import STOP_SECONDS

PEER_SLOT = "peer"


class Logical(Postgres):
    # With room enough that no checkpoint begins while a side is timed.
    settings = (*Postgres.settings, "wal_level=logical", "max_wal_size=8GB")

    @contextmanager
    def running(self) -> Iterator["Logical"]:
        """It starts empty, and its slots go with its data."""
        data = self.home() / "data"
        shutil.rmtree(data, ignore_errors=True)
        try:
            with super().running():
                yield self
        finally:
            shutil.rmtree(data, ignore_errors=True)

    def publication(self) -> str:
        return self.client("SELECT pubname FROM pg_publication").run()

    def settle(self) -> str:
        """Gives the log's end, once all before it is on disk."""
        end = self.client("SELECT pg_current_wal_insert_lsn()").run()
        self.client("CHECKPOINT").run()
        return end

    def of_peer_slot(self, value: str) -> str:
        """Waits for its reader's session to end, which may be a moment after the reader."""
        deadline = time.monotonic() + STOP_SECONDS
        query = self.client(f"SELECT {value} FROM pg_replication_slots WHERE slot_name = '{PEER_SLOT}' AND NOT active")
        while time.monotonic() < deadline:
            if answer := query.run():
                return answer
            time.sleep(0.1)
        raise Failure("a peer still holds its slot")

    @contextmanager
    def peer_slot(self) -> Iterator[None]:
        """A copy of the only slot, which is Nightshift's, so that the server decodes the same stretch for both."""
        self.client(
            f"SELECT pg_copy_logical_replication_slot(slot_name, '{PEER_SLOT}') FROM pg_replication_slots"
        ).run()
        yield
        self.of_peer_slot("slot_name")
        self.client(f"SELECT pg_drop_replication_slot('{PEER_SLOT}')").run()

    def receive(self, end: str) -> Command:
        """Reads the peer's slot up to `end`, and keeps nothing."""
        stream = [f"--slot={PEER_SLOT}", "--start", f"--endpos={end}", "--no-loop", f"--file={os.devnull}"]
        plugin = ["--option=proto_version=1", f"--option=publication_names={self.publication()}"]
        return self.program("pg_recvlogical", *stream, *plugin)
