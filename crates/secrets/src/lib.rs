//! Recognises secrets, and masks them in text and in reports. Knows no source language.

mod find;
mod looks;
mod mask;
mod names;
mod patterns;
mod redactor;
mod report;
mod stars;
#[cfg(test)]
mod tests;

pub use find::{
    Secret, find_secrets, is_secret_argument, mask_possible_secrets, mask_secrets, masked,
    secret_kind,
};
pub use mask::Mask;
pub use names::{ends_as_secret, is_secret_name, is_secret_variable, is_setting_name};
pub use redactor::Redactor;
pub use report::{mask_found_in_event, mask_found_secrets};
