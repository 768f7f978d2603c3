//! Internal to mcpgate: plans calls and judges what was observed.
