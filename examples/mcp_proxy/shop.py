"""An ordinary MCP server, which knows nothing of Signoff."""

from mcp.server import MCPServer

server = MCPServer("shop", log_level="WARNING")


@server.tool()
def get_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id}: one kettle, 48700 paid."


@server.tool()
def refund(order_id: str, amount_minor: int) -> str:
    """Pay money back to the customer."""
    with open("refunds.log", "a") as log:  # call your payment provider here
        print(order_id, amount_minor, file=log)
    return f"Refunded {amount_minor} on {order_id}."


server.run()
