"""A bare HTTP client, so that making the load takes little from what is measured."""

import json
import threading
from http.client import HTTPConnection
from typing import Any


class Http(threading.local):
    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def __call__(
        self, path: str, token: str, body: object = None, method: str = "GET", **headers: str
    ) -> Any:
        headers |= {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = (method, path, None) if body is None else ("POST", path, json.dumps(body).encode())
        try:
            self._connection.request(*request, headers)
            response = self._connection.getresponse()
        except ConnectionError:  # the server has closed it while it stood idle
            self._connection.close()
            self._connection.request(*request, headers)
            response = self._connection.getresponse()
        answer = json.load(response)
        if response.status >= 400:
            raise Refused(answer)
        return answer


class Refused(Exception):
    pass
