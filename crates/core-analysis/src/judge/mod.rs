//! Turns flows and capabilities into findings, in the light of what a tool declares.

mod declared;
mod flow;
mod privilege;

pub use declared::{
    declared_capabilities, is_power, is_stated_job, is_stated_runner, offers_anything,
};
pub use flow::{breaks_promise, judge_flow};
pub use privilege::judge_capabilities;
