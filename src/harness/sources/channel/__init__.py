"""Channels: listen-only MCP sessions, over Streamable HTTP or stdio."""
