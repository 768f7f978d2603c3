//! Internal to mcpgate: targets, installs and the audit pipeline.
