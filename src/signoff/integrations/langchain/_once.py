"""A stand-in for a tool that runs it once, and only with the approved arguments.

Middleware that is listed after Signoff's runs inside the permit, and may retry a call or change it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.tools import BaseTool

from signoff.integrations._arguments import cannot_take, check
from signoff.integrations.langchain._arguments import received
from signoff.model.values import JsonObject


class Once:
    def __init__(self, tool: BaseTool, approved: JsonObject) -> None:
        self._tool, self._approved, self._unspent = tool, approved, threading.Lock()
        self._output: Any = None
        self.error: Exception | None = None
        # The body is still the original's, which may keep state of its own.
        self._checked = tool.model_copy(
            update={"_parse_input": self._parse, "_run": tool._run, "_arun": tool._arun}
        )
        self.tool = tool.model_copy(update={"invoke": self._invoke, "ainvoke": self._ainvoke})

    def _invoke(self, *given: Any, **named: Any) -> Any:
        if self._unspent.acquire(blocking=False):
            with self._noting():
                self._output = self._checked.invoke(*given, **named)
        return self._outcome()

    async def _ainvoke(self, *given: Any, **named: Any) -> Any:
        if self._unspent.acquire(blocking=False):
            with self._noting():
                self._output = await self._checked.ainvoke(*given, **named)
        return self._outcome()

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = error

    def _outcome(self) -> Any:
        """A retry gets what the one run gave."""
        if self.error:
            raise self.error
        if self._output is None:
            raise RuntimeError("the tool was called again before it had returned; a permit is for one run")
        return self._output

    def _parse(self, given: Any, call_id: str | None) -> Any:
        try:
            parsed = self._tool._parse_input(given, call_id)
        except Exception as error:  # users' validators may raise anything, and the tool has not run
            raise cannot_take(error) from error
        check(received(self._tool, parsed, given), self._approved)
        return parsed
