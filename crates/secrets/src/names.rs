//! Whether a variable, an option or a header is named as a secret is.

use regex::regex;

/// Whatever its value looks like.
pub fn is_secret_name(name: &str) -> bool {
    let secret = regex!(
        r"(?x-u)
        (key|token|secret|password|passwd|pwd|passphrase|credential|cookie)s?[0-9]*(_|$)
        | (^|_)(pass|pgpass|pw|pat|auth|authorization|bearer|jwt|sig|signature|session)(_|$)"
    );
    secret.is_match(&mcpgate_model::words(name).join("_"))
}

/// Whether it only says something about a secret, as `TOKEN_URL` and `max_tokens` do.
pub fn is_setting_name(name: &str) -> bool {
    let setting = regex!(
        r"(?x-u)
        ^(max|min|num|use|no|disable|enable)_ | ^pwd$
        | _(type|mode|method|scheme|provider|source|file|path|dir|url|uri|host|port|domain|region|user
            |username|name|names|prefix|scopes?|timeout|ttl|limit|count|seconds|ms|enabled|disabled
            |required|var|vars)$"
    );
    setting.is_match(&mcpgate_model::words(name).join("_"))
}

/// Whether a report must not show the variable's value. To hide too much costs little here, so any
/// part of the name counts.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name)
        || regex!("(?i-u)key|token|secret|pass|pwd|auth|credential|cookie|dsn|connection")
            .is_match(name)
        || value.contains("://") && value.contains('@')
}

/// Whether the variable's value is itself a credential, which a server might compare a header with.
pub fn ends_as_secret(name: &str) -> bool {
    regex!(r"(?i-u)(key|token|secret|pass(word)?|pwd|pat|credentials?|auth(orization)?|cookie|bearer)(_?\d+)?$").is_match(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_in_any_style() {
        for name in
            ["--apiKey", "X-API-Key", "PGPASSWORD", "GITHUB_PAT", "SEARCH_KEY_2", "OAuthToken"]
        {
            assert!(is_secret_name(name) && !is_setting_name(name), "{name}");
        }
        for name in ["TOKEN_URL", "maxTokens", "AUTH_MODE"] {
            assert!(is_secret_name(name) && is_setting_name(name), "{name}");
        }
        assert!(
            ["DBPASS", "KEYSTORE_PIN", "SENTRY_DSN"]
                .iter()
                .all(|name| is_secret_variable(name, ""))
        );
        assert!(["DBPASS", "API_KEY_2"].into_iter().all(ends_as_secret));
        assert!(!["AWS_ACCESS_KEY_ID", "JWT_AUDIENCE"].into_iter().any(ends_as_secret));
        for name in ["KEYBOARD", "PATH", "AUTHOR", "BYPASS"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
