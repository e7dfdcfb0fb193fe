"""Read the ledger's tables with plain SQL, past all of Signoff's code."""

import json
from collections import defaultdict
from datetime import UTC, datetime

import psycopg

from chaos.checker import FINAL, Entry, Event


def open_proposals(url):
    """Each as (id, order, status)."""
    with psycopg.connect(url) as connection:
        query = "SELECT id, state, status FROM proposals WHERE status <> ALL(%s)"
        rows = connection.execute(query, [list(FINAL)]).fetchall()
    return [(id, _order(json.loads(state)), status) for id, state, status in rows]


def entries(url):
    with psycopg.connect(url) as connection:
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        proposals = connection.execute("SELECT id, status, expires_at, state FROM proposals").fetchall()
        links = connection.execute("SELECT chain, type, actor, at, data FROM events ORDER BY seq").fetchall()
    events, found = defaultdict(list), []
    for chain, type, actor, at, data in links:
        events[chain].append(Event(type, actor, datetime.fromisoformat(at).timestamp(), json.loads(data)))
    for id, status, expires_at, text in proposals:
        state, deadline = json.loads(text), expires_at.replace(tzinfo=UTC).timestamp()
        found.append(Entry(_order(state), id, status, state.get("digest"), deadline, events[id]))
    return found


def _order(state):
    return state["request"]["args"]["order_id"]
