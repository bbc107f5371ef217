"""Debezium turns a slot's changes into JSON: `debezium SLOT PUBLICATION EVENTS FOLDER`, from the URL in SOURCE.

It stops once it has counted EVENTS, and writes the count and its seconds to a file in FOLDER.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

ANSWER = "debezium.json"
SILENT_SECONDS = 60
JVM = ["-Xms2g", "-Xmx2g", "-XX:-UseG1GC", "-XX:+UseParallelGC"]
SETTINGS = {
    "name": "bench",
    "topic.prefix": "bench",
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    "plugin.name": "pgoutput",
    "publication.autocreate.mode": "disabled",
    "snapshot.mode": "no_data",
    "database.sslmode": "disable",
    # These are for speed.
    "tombstones.on.delete": "false",
    "converter.schemas.enable": "false",
    "max.batch.size": "8192",
    "max.queue.size": "32768",
    "poll.interval.ms": "10",
}


class Counter:
    """Java calls it once for each batch. pydbzengine's own consumer would cross into Python for each event."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.events = 0
        self.started = self.latest = 0.0
        self.ended = threading.Event()

    def start(self) -> None:
        self.started = time.perf_counter()

    def count(self, events: Any, committer: Any) -> None:
        if size := events.size():
            self.events, self.latest = self.events + size, time.perf_counter()
            committer.markProcessed(events.get(size - 1))
        committer.markBatchFinished()
        if self.events >= self.wanted:
            self.ended.set()

    def stop(self, is_well: bool, message: object, _error: object) -> None:
        if not is_well:
            print(message, file=sys.stderr)
        self.ended.set()

    def wait(self) -> None:
        before = -1
        while self.events > before:
            before = self.events
            if self.ended.wait(SILENT_SECONDS):
                return


def engine(settings: dict[str, str], counter: Counter) -> Any:
    from jpype import JClass, JProxy
    from pydbzengine.engine.jvm import ensure_jvm_started

    ensure_jvm_started(JVM)
    properties, api = JClass("java.util.Properties")(), "io.debezium.engine.DebeziumEngine"
    properties.putAll(settings)
    builder = JClass(api).create(JClass("io.debezium.engine.format.Json")).using(properties)
    builder.using(JProxy(f"{api}$ConnectorCallback", dict={"taskStarted": counter.start}))
    builder.using(JProxy(f"{api}$CompletionCallback", dict={"handle": counter.stop}))
    return builder.notifying(JProxy(f"{api}$ChangeConsumer", dict={"handleBatch": counter.count})).build()


def main(slot: str, publication: str, events: str, folder: str) -> None:
    # It writes its log under the working folder.
    os.chdir(folder)
    url, counter = urlsplit(os.environ["SOURCE"]), Counter(int(events))
    address = {"hostname": url.hostname, "port": url.port, "user": url.username, "password": url.password}
    database = {f"database.{name}": str(value) for name, value in {**address, "dbname": url.path[1:]}.items()}
    running = engine({**SETTINGS, **database, "slot.name": slot, "publication.name": publication}, counter)
    threading.Thread(target=running.run, daemon=True).start()
    counter.wait()
    running.close()
    Path(ANSWER).write_text(json.dumps({"events": counter.events, "seconds": counter.latest - counter.started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
