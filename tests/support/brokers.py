"""Real brokers on loopback, each with a client that is not Signoff's. Kafka is librdkafka's mock cluster."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import aio_pika
import confluent_kafka
import nats
import pytest

from signoff.serving import free_port
from support import until

PASSWORD = "only-for-this-test"


class Received(NamedTuple):
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)


def _bytes(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


class _Server:
    def __init__(self, folder):
        self.folder, self.port, self._process, self._exits = folder, free_port(), None, ExitStack()

    def __enter__(self):
        with self._exits:
            self._exits.callback(self.kill)
            self.start()
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def _run(self, command, **env):
        with (self.folder / "broker.log").open("a") as log:
            self._process = subprocess.Popen(
                command, env=os.environ | env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
            )

        def listens():
            assert self._process.poll() is None, (self.folder / "broker.log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        until(listens, 200)

    def kill(self):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Nats(_Server):
    @property
    def url(self):
        return f"nats://signoff:{PASSWORD}@127.0.0.1:{self.port}"

    def start(self):
        program = shutil.which("nats-server") or pytest.skip("nats-server is not installed")
        login = ["--user", "signoff", "--pass", PASSWORD]
        self._run([program, "-js", "-sd", self.folder, "-a", "127.0.0.1", "-p", str(self.port), *login])

    def on_jetstream(self, use):
        async def run():
            async with await nats.connect(self.url) as client:
                return await use(client.jetstream())

        return asyncio.run(run())

    def send(self, to, *messages):
        async def send(stream):
            for message in messages:
                await stream.publish(to, _bytes(message))

        self.on_jetstream(send)

    def read(self, source):
        """All that it has ever got."""

        async def read(stream):
            name = await stream.find_stream_name_by_subject(source)
            subscription = await stream.subscribe(source, ordered_consumer=True)
            count = ((await stream.stream_info(name, subjects_filter=source)).state.subjects or {}).get(
                source, 0
            )
            found = [await subscription.next_msg(30) for _ in range(count)]
            return [Received(each.data, each.headers or {}) for each in found]

        return self.on_jetstream(read)


class Rabbit(_Server):
    def __init__(self, folder):
        super().__init__(folder)
        self._names_port, self._peers_port, self._names, self._read = free_port(), free_port(), None, {}

    @property
    def url(self):
        return f"amqp://signoff:{PASSWORD}@127.0.0.1:{self.port}/"

    def start(self):
        wrapper = shutil.which("rabbitmq-server") or pytest.skip("rabbitmq-server is not installed")
        if self._names is None:  # Erlang would start this by itself, on every address, and leave it running
            self._names = subprocess.Popen(["epmd", "-address", "127.0.0.1", "-port", str(self._names_port)])
            self._exits.callback(self._names.wait)
            self._exits.callback(self._names.kill)
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\n"
            f"default_user = signoff\ndefault_pass = {PASSWORD}\n"
        )
        self._run(
            [
                Path(wrapper).resolve().with_name("rabbitmq-server")
            ],  # Debian's wrapper insists on its own user
            HOME=str(self.folder),
            ERL_EPMD_PORT=str(self._names_port),
            ERL_EPMD_ADDRESS="127.0.0.1",
            RABBITMQ_NODENAME="test@localhost",
            RABBITMQ_DIST_PORT=str(self._peers_port),
            RABBITMQ_CONFIG_FILE=str(self.folder / "rabbitmq.conf"),
            RABBITMQ_ENABLED_PLUGINS_FILE=str(self.folder / "plugins"),
            RABBITMQ_MNESIA_BASE=str(self.folder / "data"),
            RABBITMQ_LOG_BASE=str(self.folder),
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        )

    def on_a_channel(self, use):
        async def run():
            async with await aio_pika.connect(self.url) as connection:
                return await use(await connection.channel(on_return_raises=True))

        return asyncio.run(run())

    def send(self, to, *messages):
        async def send(channel):
            for message in messages:
                await channel.default_exchange.publish(aio_pika.Message(_bytes(message), delivery_mode=2), to)

        self.on_a_channel(send)

    def read(self, source):
        found = self._read.setdefault(source, [])

        async def read(channel):
            queue = await channel.get_queue(source)
            while message := await queue.get(no_ack=True, fail=False):
                found.append(Received(message.body, message.headers))

        self.on_a_channel(read)
        return list(found)


class Kafka:
    def __init__(self, folder):
        self._cluster = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._cluster.list_topics(timeout=30).brokers.values()
        self._address, self._readers = f"{broker.host}:{broker.port}", {}
        self.url = f"kafka://{self._address}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for consumer, _ in self._readers.values():
            consumer.close()
        del self._cluster

    def send(self, to, *messages):
        for message in messages:
            self._cluster.produce(to, _bytes(message), key="one", headers={"binary": b"\xff"})
        assert self._cluster.flush(30) == 0

    def read(self, source):
        if source not in self._readers:
            consumer = confluent_kafka.Consumer({"bootstrap.servers": self._address, "group.id": "test"})
            partitions = self._cluster.list_topics(source, timeout=30).topics[source].partitions
            consumer.assign([confluent_kafka.TopicPartition(source, each, 0) for each in partitions])
            self._readers[source] = consumer, []
        consumer, found = self._readers[source]
        for each in consumer.consume(1000, 0.2):
            found.append(Received(each.value() or b"", {name: it.decode() for name, it in each.headers()}))
        return list(found)
