"""Listen-only MCP sessions over Streamable HTTP."""
