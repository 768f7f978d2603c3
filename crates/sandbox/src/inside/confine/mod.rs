//! Holds the jail's command to a [`Confinement`](crate::Confinement). Init itself stays free, so that
//! it can go on planting and watching.

pub(super) mod calls;
pub(super) mod files;
mod programs;
