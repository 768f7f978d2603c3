//! The source analysis, on projects that are written to scratch folders.

#![cfg(test)]

mod authorization;
mod built_text;
mod collections;
mod common;
mod constructs;
mod dependencies;
mod handed_on;
mod idioms;
mod imports;
mod long_code;
mod memo;
mod project;
mod reads;
mod registrations;
mod rewrites;
mod rules;
mod samples;
mod snippets;
mod undone_checks;
mod unread;
