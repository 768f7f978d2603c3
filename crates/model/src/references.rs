//! `${NAME}` in a value that the user wrote.

#[derive(Debug, PartialEq, Eq)]
pub enum Unexpanded {
    Malformed,
    /// Or empty, as a CI secret is that was not passed on.
    Unset(String),
}

pub fn expanded(
    value: &str,
    look_up: impl Fn(&str) -> Option<String>,
) -> Result<String, Unexpanded> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let (mut text, mut rest) = (String::new(), value);
    while let Some((before, reference)) = rest.split_once("${") {
        let reference = reference.split_once('}').filter(|(name, _)| is_name(name));
        let (name, after) = reference.ok_or(Unexpanded::Malformed)?;
        let found = look_up(name).filter(|found| !found.trim().is_empty());
        text.extend([before, found.ok_or_else(|| Unexpanded::Unset(name.into()))?.trim()]);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_filled_in_once_and_a_mistake_is_named() {
        let look_up =
            |name: &str| (name != "NONE").then(|| if name == "A" { "${B}\n" } else { " " }.into());
        assert_eq!(expanded("Bearer ${A}-${A}$", look_up).unwrap(), "Bearer ${B}-${B}$");
        for name in ["NONE", "BLANK"] {
            assert_eq!(
                expanded(&format!("${{{name}}}"), look_up),
                Err(Unexpanded::Unset(name.into()))
            );
        }
        assert_eq!(expanded("${A", look_up), Err(Unexpanded::Malformed));
    }
}
