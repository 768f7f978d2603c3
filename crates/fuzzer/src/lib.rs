//! Internal to mcpgate: plans calls and judges what was observed.

#[allow(dead_code, unused_imports)]
mod values;
