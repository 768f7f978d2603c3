//! The words of a name.

use heck::ToSnakeCase;

/// `getUserIDs`, `get_user_ids` and `Get user IDs` all give `get`, `user`, `ids`.
pub fn words(name: &str) -> Vec<String> {
    // The `s` of an acronym's plural would otherwise take the last capital for a word of its own.
    let letters: Vec<_> = name.chars().collect();
    let is_plural = |at: usize| {
        matches!(letters[..=at], [.., one, other, 's'] if one.is_uppercase() && other.is_uppercase())
            && !letters.get(at + 1).is_some_and(|next| next.is_lowercase())
    };
    let name: String =
        (0..letters.len()).map(|at| if is_plural(at) { 'S' } else { letters[at] }).collect();
    name.to_snake_case().split('_').filter(|it| !it.is_empty()).map(Into::into).collect()
}

/// The words of a reply, to compare with another's. All that hold a digit count as the same: times,
/// sizes and ids.
pub fn steady_words(text: &str) -> Vec<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric());
    let steady = |word: &str| if word.contains(char::is_numeric) { "0" } else { word }.to_owned();
    words.filter(|word| !word.is_empty()).map(steady).collect()
}

#[cfg(test)]
mod tests {
    use super::words;

    #[test]
    fn every_style_of_name_gives_the_same_words() {
        for name in ["getUserIDs", "get_user_ids", "GET-USER-IDS", " Get user IDs.", "GetUserIds"] {
            assert_eq!(words(name), ["get", "user", "ids"], "{name}");
        }
        assert_eq!(words("listIDsByName"), ["list", "ids", "by", "name"]);
        assert_eq!(words("APIKey"), ["api", "key"]);
        assert_eq!(words("base64Url"), ["base64", "url"]);
        assert_eq!(words("__"), [""; 0]);
    }
}
