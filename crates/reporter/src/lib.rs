//! Internal to mcpgate: report formats.
