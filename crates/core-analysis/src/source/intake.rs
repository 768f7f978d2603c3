//! Takes in each file's text, as long as the analysis can hold it in memory.

use mcpgate_model::GapCode;

use super::disk::{Disk, decode};
use super::obstacle::{Extent, Obstacle};
use super::{creates_server, encoding};
use crate::Rules;
use crate::language::Language;

/// Memory follows the number of tokens and not of bytes, which a minifier packs three times as
/// densely. A file's syntax tree is freed once it is lowered, and what it was lowered to stays.
const MAX_FILE_TOKENS: usize = 5_000_000;
const MAX_TOTAL_TOKENS: usize = 8_000_000;
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// Larger files are parsed one after another, so that the peak does not grow with the cores.
const MAX_PARALLEL_TOKENS: usize = 50_000;

pub(super) struct Text {
    pub(super) text: String,
    pub(super) digest: String,
    tokens: usize,
    /// Present when the text may not be what the runtime reads.
    pub(super) doubt: Option<Obstacle>,
}

impl Text {
    pub(super) fn is_large(&self) -> bool {
        self.tokens > MAX_PARALLEL_TOKENS
    }
}

#[derive(Default)]
pub(super) struct Intake {
    tokens: usize,
    bytes: usize,
}

impl Intake {
    pub(super) fn take(
        &mut self,
        path: &str,
        disk: &Disk,
        rules: &Rules,
    ) -> Result<Text, Obstacle> {
        let bytes = disk.read(path)?;
        let tokens = count_tokens(&bytes);
        let excess = if tokens > MAX_FILE_TOKENS {
            Some(format!("has over {} million tokens", MAX_FILE_TOKENS / 1_000_000))
        } else if self.tokens + tokens > MAX_TOTAL_TOKENS
            || self.bytes + bytes.len() > MAX_TOTAL_BYTES
        {
            let (tokens, size) = (MAX_TOTAL_TOKENS / 1_000_000, MAX_TOTAL_BYTES >> 20);
            Some(format!("takes the source past {tokens} million tokens or {size} MiB in all"))
        } else {
            None
        };
        if let Some(excess) = excess {
            let message = format!(
                "{path} {excess}, and was not analysed. Scan the source that it was built from, or a smaller folder."
            );
            let may_make_server = may_make_server(path, &decode(bytes), rules);
            let obstacle = Obstacle::new(Extent::Whole, GapCode::FileTooLarge, message);
            return Err(Obstacle { may_make_server, ..obstacle });
        }
        self.tokens += tokens;
        self.bytes += bytes.len();
        let digest = mcpgate_model::digest([&bytes]);
        let (text, unknown) = match Language::of(path) {
            Some(Language::Python) => encoding::decode_python(bytes),
            _ => (decode(bytes), None),
        };
        let doubt = unknown.map(|label| {
            let message = format!(
                "{path} declares the encoding `{label}`, which can hide code and is not read. Save it as UTF-8."
            );
            Obstacle::new(Extent::Part, GapCode::EncodingNotRead, message)
        });
        Ok(Text { text, digest, tokens, doubt })
    }
}

/// A bundle has the SDK's own code in it, and no longer its names.
pub(super) fn may_make_server(path: &str, text: &str, rules: &Rules) -> bool {
    creates_server(path, text, rules) || rules.other_server(path, text).is_some()
}

/// Words and punctuation marks, in strings and comments too.
fn count_tokens(bytes: &[u8]) -> usize {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    let starts_token = |&(&before, &byte): &(&u8, &u8)| {
        !(byte.is_ascii_whitespace() || is_letter(byte) && is_letter(before))
    };
    b" ".iter().chain(bytes).zip(bytes).filter(starts_token).count()
}
