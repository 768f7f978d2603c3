//! What a folder or a package is: its servers, manifests, runtime and base revision, and how it is
//! installed. Knows no findings.

pub mod advice;
pub mod base;
mod build_file;
pub mod cache;
pub mod digest;
pub mod discover;
pub mod dummies;
pub mod files;
pub mod git;
pub mod image;
pub mod install;
pub mod inventory;
pub mod manifest;
pub mod openapi;
pub mod package;
pub mod patched;
pub mod prepare;
pub mod program;
pub mod runtime;
#[cfg(test)]
mod samples;
pub mod setup;
pub mod target;
pub mod watched;
pub mod workspace;
mod yaml;
