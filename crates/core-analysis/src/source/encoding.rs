//! The encoding that a Python file declares in its first two lines, as PEP 263 has it.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;

use super::disk::decode;

/// Python's names that the web's list lacks, without their hyphens.
const SPELLINGS: &[(&str, &str)] = &[
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("macroman", "macintosh"),
    ("utf8sig", "utf-8"),
    ("utf8unix", "utf-8"),
];

/// The text and, if it declares an encoding that is not read, that encoding's name.
pub(super) fn decode_python(bytes: Vec<u8>) -> (String, Option<String>) {
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        let line = r"[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]{1,40})";
        Regex::new(&format!(r"(?-u)\A(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??{line}"))
            .expect("the pattern is valid")
    });
    let Some(found) = DECLARATION.captures(&bytes) else { return (decode(bytes), None) };
    let label = String::from_utf8_lossy(&found[1]).to_lowercase();
    let bare = label.replace(['-', '_'], "");
    let known = SPELLINGS.iter().find(|(own, _)| *own == bare).map(|(_, name)| *name);
    let hyphenated = label.replace('_', "-");
    let names = [known.unwrap_or(&label), &hyphenated, &bare];
    match names.iter().find_map(|name| Encoding::for_label(name.as_bytes())) {
        Some(encoding) if encoding == UTF_8 => (decode(bytes), None),
        Some(encoding) if encoding.is_ascii_compatible() => {
            (decode(encoding.decode(&bytes).0.into_owned().into_bytes()), None)
        }
        _ => (decode(bytes), Some(label)),
    }
}
