"""Tables of orders that the servers make themselves, for reconciling."""

from dataclasses import dataclass
from typing import Literal

KEYS: list[Literal["integer", "UUID"]] = ["integer", "UUID"]
ROWS_AT_SCALE_1 = [5_000_000, 50_000_000]
COLUMNS = (
    "n bigint NOT NULL, customer bigint NOT NULL, status varchar(10) NOT NULL, total decimal(15,2) NOT NULL, "
    "priority varchar(15) NOT NULL, clerk varchar(15), note varchar(100), updated_at {time} NOT NULL"
)


@dataclass(frozen=True)
class Orders:
    key: Literal["integer", "UUID"]
    rows: int

    @property
    def name(self) -> str:
        return f"orders_{self.key.lower()}_{self.rows}"

    @property
    def title(self) -> str:
        return f"{self.rows:,} rows, {self.key} keys"

    def create(self, time: str) -> str:
        return (
            f"CREATE TABLE {self.name} (id {'uuid' if self.key == 'UUID' else 'bigint'}, {COLUMNS.format(time=time)})"
        )

    def insert(self, numbers: str, stamp: str) -> str:
        """A row for each `seq` of `numbers`."""
        digest = "md5(concat(seq))"
        uuid = f"CAST(concat(left({digest}, 12), '4', substr({digest}, 14, 3), '8', right({digest}, 15)) AS uuid)"
        values = (
            "seq, MOD(seq * 7919, 100000), 'shipped', MOD(seq * 31, 1000000) / 100.0, '3-MEDIUM', "
            f"concat('Clerk#', MOD(seq, 1000)), concat({digest}, ' parcel'), {stamp}"
        )
        return f"INSERT INTO {self.name} SELECT {uuid if self.key == 'UUID' else 'seq'}, {values} FROM {numbers}"


def at_scale(scale: float) -> list[Orders]:
    return [Orders(key, max(1000, round(rows * scale))) for rows in ROWS_AT_SCALE_1 for key in KEYS]
