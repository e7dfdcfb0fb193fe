"""The certificates that outgoing HTTP calls trust. Loading them takes longer than a request."""

from functools import cache

import httpx

default_ssl_context = cache(httpx.create_ssl_context)
