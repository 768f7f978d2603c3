use crate::Redactor;
use crate::find::*;
use crate::patterns::PATTERNS;

const BASE62: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Drawn when the test runs, so that the repository holds nothing that looks like a secret.
fn drawn(alphabet: &str, length: usize, seed: usize) -> String {
    let pick = |at: usize| {
        let digest = mcpgate_model::digest([format!("{seed} {at}")]);
        alphabet.as_bytes()[usize::from_str_radix(&digest[..6], 16).unwrap() % alphabet.len()]
    };
    (0..length).map(pick).map(char::from).collect()
}

fn found(text: &str) -> Vec<(&'static str, &str)> {
    find_secrets(text).into_iter().map(|secret| (secret.kind, &text[secret.range])).collect()
}

#[test]
fn each_format_compiles() {
    PATTERNS.rows.formats.iter().for_each(|format| assert!(!format.rest().is_match(b"")));
}

#[test]
fn known_formats_are_found_under_any_name() {
    for (kind, token) in [
        ("GitHub token", format!("ghp_{}", drawn(BASE62, 36, 1))),
        ("AWS access key", format!("AKIA{}", drawn(&BASE62[..26], 16, 2))),
        ("Anthropic key", format!("sk-ant-api03-{}", drawn(BASE62, 90, 3))),
        ("model API key", format!("sk-{}", drawn(BASE62, 48, 4))),
    ] {
        assert_eq!(found(&format!("connect('é', '{token}')")), [(kind, &*token)]);
        assert_eq!(found(&format!(r#"{{"token": "a\n{token}"}}"#)), [(kind, &*token)]);
        assert_eq!(found(&format!("blob{token}")), []);
    }
}

#[test]
fn a_private_key_needs_its_body() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let lines = [drawn(BASE62, 64, 5), drawn(BASE62, 64, 6)];
    for joint in ["\n", "\\n", "\\n\" +\n    \""] {
        let text = [&*begin, &lines[0], &lines[1], &end].join(joint);
        let masked = mask_secrets(&text);
        assert_eq!(found(&text).len(), 1, "{text}");
        assert!(lines.iter().all(|line| !masked.contains(&line[50..])), "{masked}");
        assert_eq!((masked.len(), masked.lines().count()), (text.len(), text.lines().count()));
        assert_eq!(found(&text.replace("RSA PRIVATE", "PUBLIC")), []);
    }
    assert_eq!(found(&format!("if key.startswith('{begin}'): return '{begin}\\n...\\n{end}'")), []);
}

#[test]
fn a_random_value_is_found_under_a_secrets_name_in_each_spelling() {
    let value = drawn(BASE62, 32, 7);
    for line in [
        "API_KEY = \"@\"",
        "client_secret: str = '@'",
        "const apiKey = `@`;",
        "authToken := \"@\"",
        "const API_TOKEN: &'static str = \"@\";",
        r#"{"X-Api-Key": "@"}"#,
        r#"{\"token\":\"@\"}"#,
        "headers['Authorization'] = 'Bearer @'",
        "os.getenv(\"ACME_TOKEN\", \"@\")",
        "process.env.ACME_SECRET ?? '@'",
        "if token == '@':",
        "ACME_TOKEN=@",
        "https://api.example/v1?api_key=@&q=1",
        "acme --api-key @ --verbose",
    ] {
        assert_eq!(found(&line.replace('@', &value)), [("key or token", &*value)], "{line}");
    }
    for line in ["PUBLIC_KEY = '@'", "commit = '@'", "{key: '@'}", "monkey = '@'", "token_id = '@'"]
    {
        assert_eq!(found(&line.replace('@', &value)), [], "{line}");
    }
}

#[test]
fn nearly_every_random_key_is_taken_for_one() {
    for alphabet in [BASE62, &BASE62[26..], "0123456789abcdef"] {
        let is_found = |seed: &usize| secret_kind("API_KEY", &drawn(alphabet, 32, *seed)).is_some();
        let count = (0..200).filter(is_found).count();
        assert!(count >= 190, "{count} of 200 from {alphabet}");
    }
}

#[test]
fn a_chosen_password_is_found() {
    let password = ["Tr0ub", "4dor!x"].concat();
    assert_eq!(found(&format!("DB_PASSWORD = '{password}'")), [("password", &*password)]);
    assert_eq!(found(&format!("pg://app:{password}@db/x")), [("password in a URL", &*password)]);
    assert_eq!(secret_kind("PGPASSWORD", &password), Some("password"));
}

#[test]
fn placeholders_and_names_are_no_secrets() {
    let padded = format!("ghp_{}", "x".repeat(36));
    for value in [
        &*padded,
        "your-api-key-here",
        "<YOUR_TOKEN_GOES_HERE_1>",
        "${ACME_API_TOKEN_V2}",
        "OAUTH2_CLIENT_SECRET",
        "oauth2AccessTokenV2",
        "x-amz-server-side-encryption-customer-key-MD5",
        "io.modelcontextprotocol/protocolVersion",
        "https://login.example/oauth2/v2.0/token",
        "0123456789abcdef0123456789abcdef",
    ] {
        assert_eq!(found(&format!("token = '{value}'")), [], "{value}");
    }
    for text in ["password = 'password'", "['password', 'Base64Url']", "pg://user:pass@localhost"] {
        assert_eq!(found(text), [], "{text}");
    }
}

#[test]
fn a_known_secret_is_masked_when_cut_short_or_in_another_case() {
    let (value, mut redactor) = (drawn(BASE62, 32, 8), Redactor::default());
    redactor.learn(&format!("token = '{value}'"));
    let mut quote = format!("é uses {}...", value[..20].to_lowercase());
    redactor.mask(&mut quote);
    assert_eq!(quote, format!("é uses {}...", "*".repeat(20)));
}
