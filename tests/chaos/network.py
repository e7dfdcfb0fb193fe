"""Proxies in front of PostgreSQL and of the provider's `execute`, and the commit answers that get lost."""

import re
from collections import Counter
from contextlib import ExitStack

from support.proxy import PostgresProxy, TcpProxy

from chaos.script import lost_answer_to

_ORDER = re.compile(rb'"order_id": ?"([^"]+)"')


class Network(ExitStack):
    def __init__(self, script):
        super().__init__()
        self._to_lose = {case.order: case.lost_answer for case in script.cases if case.lost_answer}
        self._awaited = {case.order for case in script.awaited}
        self.calm = False

    def start(self, postgres_url, provider_port):
        self.postgres = self.enter_context(PostgresProxy(postgres_url))
        self.postgres.loses_answer = self._loses_answer
        self.provider = self.enter_context(TcpProxy(provider_port))
        self.execute_url = f"http://127.0.0.1:{self.provider.port}"

    def has_lost(self, event, order):
        return any(transaction.wrote(event, order) for transaction in self.postgres.lost)

    @property
    def lost_claims(self):
        """Changes share transactions, so these are more than the script names."""
        return {order for transaction in self.postgres.lost for order in _claimed_in(transaction)}

    @property
    def injected(self):
        lost = (event for transaction in self.postgres.lost for _, event in self._planned_in(transaction))
        return Counter(map(lost_answer_to, lost))

    def _loses_answer(self, transaction):
        """A claim whose answer is lost is never sent, so it spares those whose attempt the run waits for."""
        planned = {order for order, _ in self._planned_in(transaction)}
        spared = {order for order in _claimed_in(transaction) if self._to_lose.get(order) != "claimed"}
        return bool(planned) and not self.calm and not spared & self._awaited

    def _planned_in(self, transaction):
        named = ((order, self._to_lose.get(order)) for order in _orders_in(transaction))
        return [(order, event) for order, event in named if event and transaction.wrote(event, order)]


def _orders_in(transaction):
    values = (value for values in transaction.statements for value in values)
    return {order.decode() for value in values for order in _ORDER.findall(value)}


def _claimed_in(transaction):
    return {order for order in _orders_in(transaction) if transaction.wrote("claimed", order)}
