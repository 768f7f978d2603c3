//! Internal to mcpgate: a raw MCP client.
