"""A webhook's receiver that costs little, and that can fall silent."""

import asyncio
import re
import threading
from contextlib import suppress

from support.provider import SECRET

from signoff.serving import free_port


class Receiver:
    def __init__(self) -> None:
        self.count, self.is_silent, self.port = 0, False, free_port()
        self.settings = {"url": f"http://127.0.0.1:{self.port}", "secret": SECRET}
        loop = asyncio.new_event_loop()
        self._server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", self.port))
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", head)[0]))
                if not self.is_silent:
                    self.count += 1
                    writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()
