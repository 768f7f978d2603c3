//! Internal to mcpgate: the jail, its observers and its decoys.
