//! Reads SQL as its database would, for the decoys and for those who judge what they were sent.

use mcpgate_model::Backend;
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

/// A longer text could give a tree that is too deep to drop.
const MAX_PARSED_BYTES: usize = 16 << 10;

/// One statement, without its spaces and comments.
#[derive(Clone, Debug, Default)]
pub struct Statement(pub(crate) Vec<Token>);

fn dialect(backend: Backend) -> &'static dyn Dialect {
    match backend {
        Backend::Mysql => &MySqlDialect {},
        _ => &PostgreSqlDialect {},
    }
}

/// `None` when a quote or a comment is left open.
pub fn statements(text: &str, backend: Backend) -> Option<Vec<Statement>> {
    let mut tokens = Tokenizer::new(dialect(backend), text).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let each = tokens.split(|token| *token == Token::SemiColon).filter(|it| !it.is_empty());
    Some(each.map(|tokens| Statement(tokens.to_vec())).collect())
}

/// Whether the database would take `name` for a function to call, and not for a part of a literal.
pub fn calls(text: &str, backend: Backend, name: &str) -> bool {
    let parses =
        || text.len() <= MAX_PARSED_BYTES && Parser::parse_sql(dialect(backend), text).is_ok();
    statements(text, backend).iter().flatten().any(|Statement(tokens)| {
        tokens.windows(3).any(|three| {
            // A whole statement that lands where a value belongs is only a syntax error.
            word(&three[1]).eq_ignore_ascii_case(name)
                && three[2] == Token::LParen
                && (word(&three[0]) != "SELECT" || parses())
        })
    })
}

/// In capitals. Empty for what is quoted, or no word.
pub(crate) fn word(token: &Token) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_none() => word.value.to_uppercase(),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use Backend::{Mysql, Postgres};

    use super::*;

    #[test]
    fn only_what_leaves_its_literal_is_a_call() {
        for (text, backend, expected) in [
            ("SELECT a FROM t WHERE b = 'x' OR tk(1)=1 OR 'a'='a'", Postgres, true),
            ("SELECT a FROM t WHERE b = 'x'' OR tk(1)=1 OR ''a''=''a'", Postgres, false),
            (r"SELECT a FROM t WHERE b = 'x\' OR tk(1)=1 OR \'a\'=\'a'", Mysql, false),
            (r"SELECT a FROM t WHERE b = E'x\' OR tk(1)=1 OR \'a\'=\'a'", Postgres, false),
            (r"SELECT a FROM t WHERE b = 'x\' OR tk(1)=1 -- '", Postgres, true),
            (r#"SELECT a FROM "t"" OR tk(1)=1""#, Postgres, false),
            ("SELECT a FROM `t`` OR tk(1)=1`", Mysql, false),
            ("SELECT $$ OR tk(1) $$ /* OR tk(1) */", Postgres, false),
            ("select TK(1)", Mysql, true),
            ("SELECT a FROM t WHERE b = SELECT tk(1)", Postgres, false),
            ("SELECT 'a OR tk(1)", Postgres, false),
        ] {
            assert_eq!(calls(text, backend, "tk"), expected, "{text}");
        }
    }
}
