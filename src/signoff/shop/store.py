"""The shop's records, in a SQLite file."""

import json
import sqlite3
from pathlib import Path
from typing import Any

ShopRecord = dict[str, Any]


class Store:
    """Records by kind and id. Use `with store.transaction:` around changes that belong together."""

    def __init__(self, path: Path) -> None:
        self.transaction = self._db = sqlite3.connect(path)
        with self.transaction:
            self._db.execute("CREATE TABLE IF NOT EXISTS records (kind, id, body, PRIMARY KEY (kind, id))")
            if not self.all("orders"):
                self._seed()

    def _seed(self) -> None:
        for number in range(1001, 1021):
            order = {"id": f"order-{number}", "version": 7, "currency": "RUB", "paid_minor": 600_000}
            self.put("orders", order | {"refunded_minor": 0, "refunds": 0, "note": ""})
        for number in range(1, 7):
            ticket = {"id": f"ticket-{number}", "version": 1, "status": "open"}
            self.put("tickets", ticket | {"customer_waiting": number % 2 == 0})

    def get(self, kind: str, key: str) -> ShopRecord | None:
        row = self._db.execute("SELECT body FROM records WHERE kind = ? AND id = ?", (kind, key)).fetchone()
        return json.loads(row[0]) if row else None

    def all(self, kind: str) -> list[ShopRecord]:
        rows = self._db.execute("SELECT body FROM records WHERE kind = ? ORDER BY id", (kind,))
        return [json.loads(body) for (body,) in rows]

    def put(self, kind: str, record: ShopRecord) -> ShopRecord:
        self._db.execute(
            "INSERT OR REPLACE INTO records VALUES (?, ?, ?)", (kind, record["id"], json.dumps(record))
        )
        return record

    def close(self) -> None:
        self._db.close()
