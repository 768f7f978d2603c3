//! One page that works offline. Its policy lets only its own style and script run, and lets it
//! request nothing, so a slip in the escaping would still leave a server's text harmless.

mod view;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mcpgate_model::Report;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use sha2::{Digest, Sha256};

use crate::inert::disarm;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub(crate) fn render(report: &Report) -> String {
    let (page, style, script) = (Serde(view::page(report)), inline(STYLE), inline(SCRIPT));
    // Indentation is for the template's reader, and would be a third of a large page.
    let template: Vec<_> = PAGE.lines().map(str::trim_start).collect();
    let mut environment = Environment::new();
    environment.add_filter("pieces", |text: &str| Value::from_iter(text.split('`')));
    // The name's ending is what turns the escaping on.
    let html = environment.render_named_str(
        "page.html",
        &template.join("\n"),
        context! { page, style, script },
    );
    // A slash is harmless once `<` is escaped, and paths and rule ids should be found in the file.
    disarm(&html.expect("the embedded template fits its view").replace("&#x2f;", "/")) + "\n"
}

/// A browser hashes the text with plain line endings, whatever a checkout has made of them.
fn inline(text: &str) -> Value {
    let text = text.replace("\r\n", "\n");
    let hash = BASE64_STANDARD.encode(Sha256::digest(&text));
    context! { text => Value::from_safe_string(text), hash => Value::from_safe_string(hash) }
}
