//! Internal to mcpgate: rules and source analysis.
