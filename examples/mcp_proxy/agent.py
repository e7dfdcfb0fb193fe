"""An MCP client with a script for a model. Its only sign of Signoff is the command that it starts."""

import asyncio
import os
import re
import sys

from mcp import Client, StdioServerParameters

PROXY = ["-m", "signoff", "mcp", "--safe", "get_order", "--", sys.executable, "shop.py"]


async def main() -> None:
    # The proxy reads SIGNOFF_URL and SIGNOFF_TOKEN.
    server = StdioServerParameters(command=sys.executable, args=PROXY, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool: str, **args: object) -> str:
            result = await client.call_tool(tool, args, read_timeout_seconds=5)
            return result.content[0].text

        print(await call("get_order", order_id="A-1"), flush=True)
        answer = await call("refund", order_id="A-1", amount_minor=48700)
        print(answer, flush=True)
        while pending := re.match(r'PENDING.*with the id "(\w+)"', answer):
            answer = await call("signoff_wait", id=pending[1])
        print(answer)


asyncio.run(main())
