"""A server made with the official SDK. Run as a program, it speaks stdio."""

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel


class Line(BaseModel):
    sku: str
    count: int


class Order(BaseModel):
    lines: list[Line]
    total: float


def make_shop():
    shop = MCPServer("shop", log_level="CRITICAL")

    @shop.tool()
    def order(lines: list[Line], price: float = 2.5) -> Order:
        """Place an order."""
        return Order(lines=lines, total=sum(line.count for line in lines) * price)

    @shop.tool()
    def stock(size: int = 2) -> list[str]:
        """List what is in stock."""
        return ["tea", "x" * size]

    @shop.tool()
    def refund() -> str:
        """Ask for money back."""
        raise ToolError("no refunds")

    @shop.tool()
    def whoami(ctx: Context) -> str:
        """Give the caller's token."""
        return ctx.request_context.request.headers.get("authorization", "")

    return shop


if __name__ == "__main__":
    make_shop().run()
