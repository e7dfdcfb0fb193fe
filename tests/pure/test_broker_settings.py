"""Mistakes in `brokers` are named before anything starts."""

import json

import pytest

from signoff.brokers import check_brokers
from signoff.config.live import LiveConfig
from signoff.model.errors import SetupError

NATS = {"url": "nats://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (NATS, "needs `proposals`, `events` or both"),
        ({"url": "redis://x", "events": {"to": "a"}}, "url: must start with one of nats://"),
        (NATS | {"proposals": [{"from": "a", "as": "agnt"}]}, "did you mean 'agent'"),
        (NATS | {"events": {"to": "a", "reads_as": "agnt"}}, "did you mean 'agent'"),
        (NATS | {"proposals": [{"from": "a.>"}]}, "needs a `dead_letter`"),
        (
            NATS | {"proposals": [{"from": "a.*", "dead_letter": "a.dead"}]},
            "would read what Signoff writes to a.dead",
        ),
        (NATS | {"proposals": [{"from": "a"}], "events": {"to": "a"}}, "would read what Signoff writes to a"),
        (NATS | {"proposals": [{"from": "a"}, {"from": "a"}]}, "overlaps"),
        (NATS | {"events": {"to": "a", "exchange": "b"}}, "only for RabbitMQ"),
        (NATS | {"events": {"to": "a"}, "options": {"a": 1}}, "only for Kafka"),
    ],
)
def test_a_mistake_is_named(tmp_path, settings, words):
    (tmp_path / "policy.yaml").write_text("[]")
    config = {"policy": "policy.yaml", "services": {"agent": {}}, "brokers": {"orders": settings}}
    (tmp_path / "signoff.yaml").write_text(json.dumps(config))
    with pytest.raises(SetupError, match=words):
        check_brokers(LiveConfig(tmp_path / "signoff.yaml"))
