"""Inserts, updates and deletes in a table of orders, which keeps its size."""

from dataclasses import dataclass

from bench.orders import Orders
from bench.tables import Table

MANY_AT_SCALE_1 = 5_000_000
FEW = 1000
PER_TRANSACTION = 100
# A prime, so that its multiples fall all over a table and on no row twice.
STRIDE = 2_147_483_647
COLUMNS = {
    **dict.fromkeys(["id", "n", "customer"], "bigint"),
    **dict.fromkeys(["status", "priority", "clerk", "note"], "text"),
    "total": "decimal(15,2)",
    "updated_at": "timestamptz",
}


def many(scale: float) -> int:
    return max(10 * FEW, PER_TRANSACTION * round(MANY_AT_SCALE_1 * scale / PER_TRANSACTION))


def tables(scale: float) -> tuple[Orders, Orders]:
    """The larger has ten times the rows, and twice as many as the many changes."""
    return Orders("integer", many(scale) // 5), Orders("integer", 2 * many(scale))


def described(table: Orders) -> Table:
    return Table(table.name, "id", COLUMNS)


@dataclass(frozen=True)
class Churn:
    """No two of its changes are of one row, so a reader of keys has nothing to merge."""

    table: Orders
    changes: int

    @property
    def counts(self) -> dict[str, int]:
        return {"inserted": self.changes // 4, "updated": self.changes // 2, "deleted": self.changes // 4}

    def sql(self) -> str:
        """Each transaction adds new orders, deletes the oldest, and updates some of those that will stay."""
        name, rows, gone, each = self.table.name, self.table.rows, self.counts["deleted"], PER_TRANSACTION // 4

        def numbers(count: int, start: str = "0") -> str:
            return f"generate_series({start} + turn * {count}, {start} + (turn + 1) * {count} - 1) seq"

        scattered = f"SELECT oldest + {gone} + seq * {STRIDE} % {rows - gone} FROM {numbers(2 * each)}"
        return f"""DO $$
            DECLARE oldest bigint := (SELECT min(id) FROM {name}); turn bigint := 0;
            BEGIN
                SET synchronous_commit = off;
                SET enable_seqscan = off;
                WHILE turn < {self.changes // PER_TRANSACTION} LOOP
                    {self.table.insert(numbers(each, f"oldest + {rows}"), "now()")};
                    UPDATE {name} SET total = total + 1, updated_at = now() WHERE id = ANY (ARRAY({scattered}));
                    DELETE FROM {name} WHERE id = ANY (ARRAY(SELECT seq FROM {numbers(each, "oldest")}));
                    COMMIT;
                    turn := turn + 1;
                END LOOP;
            END $$"""
