"""An MCP server with one tool, which needs approval and then asks the user to fill in a form."""

from typing import Literal

from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field

server = MCPServer("desk")


class Details(BaseModel):
    hours: int = Field(title="Hours", description="Your estimate", ge=1)
    priority: Literal["low", "high"] = Field(title="Priority")
    notify: bool = Field(default=False, title="Notify", description="Tell the team")


@server.tool()
async def file_ticket(title: str, context: Context) -> str:
    """File a ticket."""
    answer = await context.elicit("A few details for the ticket, please.", Details)
    return f"{title}: {answer.data if answer.action == 'accept' else answer.action}"


if __name__ == "__main__":
    server.run()
