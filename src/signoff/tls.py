"""Which addresses outgoing HTTP calls take, and which certificates they trust."""

from functools import cache

import httpx

default_ssl_context = cache(httpx.create_ssl_context)  # loading it takes longer than a request


def http_url(address: str) -> httpx.URL | None:
    """Return None unless the address is a valid http:// or https:// URL."""
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        return None
    return url if url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65535 else None
