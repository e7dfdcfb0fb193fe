"""How a webhook's `Retry-After` is read."""

from datetime import UTC, datetime, timedelta

import pytest

from signoff.channels.webhook import retry_after


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("120", 120), ("Tue, 15 Jan 2030 12:01:00 GMT", 60), ("", None), ("soon", None), ("9" * 30, None)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after(header, datetime(2030, 1, 15, 12, tzinfo=UTC)) == (
        seconds and timedelta(seconds=seconds)
    )
