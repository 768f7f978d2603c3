//! The words of a name.

use heck::ToSnakeCase;

/// `getUserIDs`, `get_user_ids` and `Get user IDs` all give `get`, `user`, `ids`.
pub fn words(name: &str) -> Vec<String> {
    // The `s` of an acronym's plural would otherwise take the last capital for a word of its own.
    let is_plural = |part: &str| {
        part.strip_suffix('s').is_some_and(|it| it.chars().rev().take(2).all(char::is_uppercase))
    };
    let snake = |part: &str| match is_plural(part) {
        true => part[..part.len() - 1].to_snake_case() + "s",
        false => part.to_snake_case(),
    };
    let parts: Vec<_> = name.split(|it: char| !it.is_alphanumeric()).map(snake).collect();
    parts.iter().flat_map(|it| it.split('_')).filter(|it| !it.is_empty()).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::words;

    #[test]
    fn every_style_of_name_gives_the_same_words() {
        for name in ["getUserIDs", "get_user_ids", "GET-USER-IDS", " Get user IDs.", "GetUserIds"] {
            assert_eq!(words(name), ["get", "user", "ids"], "{name}");
        }
        assert_eq!(words("APIKey"), ["api", "key"]);
        assert_eq!(words("base64Url"), ["base64", "url"]);
        assert_eq!(words("__"), [""; 0]);
    }
}
