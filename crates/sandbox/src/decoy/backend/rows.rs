//! The one row with which a decoy answers a statement. Names are all that there is to go by.

use sqlparser::tokenizer::Token;

use crate::sql::{Statement, word};

const MAX_COLUMNS: usize = 200;
pub(super) const TIME: &str = "2025-01-15 10:00:00";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    /// Its value is 1.
    Number,
    /// Its value is true.
    Flag,
    /// Its value is [`TIME`].
    Time,
    Text(&'static str),
}

impl Cell {
    pub(super) fn named(name: &str) -> Self {
        let words = mcpgate_model::words(name);
        let (first, last) = (words.first().map_or("", |it| it), words.last().map_or("", |it| it));
        match (first, last) {
            // Drivers and their wrappers parse these.
            (_, "version") => Self::Text("16.4.0 PostgreSQL 16.4"),
            (_, "isolation" | "level") if first != last => Self::Text("READ COMMITTED"),
            ("standard", _) => Self::Text("on"),
            ("sql", "mode") => Self::Text("STRICT_TRANS_TABLES"),
            ("lower", "names") => Self::Number,
            (_, "schema") => Self::Text("public"),
            ("is" | "has" | "exists", _) | (_, "active" | "enabled" | "exists") => Self::Flag,
            (_, "at" | "date" | "time" | "timestamp" | "now") => Self::Time,
            (_, "id" | "count" | "total" | "sum" | "avg" | "min" | "max" | "size" | "length")
            | (
                _,
                "limit" | "offset" | "amount" | "price" | "quantity" | "age" | "rows" | "bytes",
            )
            | (_, "int" | "integer" | "bigint" | "position" | "column") => Self::Number,
            _ => Self::Text("demo"),
        }
    }
}

pub(super) type Row = Vec<(String, Cell)>;

/// Empty for a statement that gives no rows.
pub(super) fn row_of(statement: &Statement) -> Row {
    let tokens = &statement.0;
    let words: Vec<_> = tokens.iter().map(word).collect();
    let says = |wanted: &str| words.iter().any(|it| it == wanted);
    let names = match words.first().map_or("", String::as_str) {
        "DESCRIBE" | "DESC" | "SHOW" if words[0] != "SHOW" || says("COLUMNS") => {
            ["Field", "Type", "Null", "Key", "Default", "Extra"].map(String::from).into()
        }
        "SHOW" if says("CREATE") => vec!["Table".into(), "Create Table".into()],
        "SHOW" => vec![words[1..].join("_").to_lowercase()],
        "EXPLAIN" => vec!["QUERY PLAN".into()],
        "SELECT" | "WITH" | "" if !says("RETURNING") => listed(tokens, "SELECT"),
        _ => listed(tokens, "RETURNING"),
    };
    names.into_iter().take(MAX_COLUMNS).map(|name| (name.clone(), Cell::named(&name))).collect()
}

/// The names in the list that follows `keyword` outside of all brackets.
fn listed(tokens: &[Token], keyword: &str) -> Vec<String> {
    let mut depth = 0i32;
    let outer = tokens.iter().filter(|token| {
        depth -= i32::from(**token == Token::RParen);
        let is_outer = depth == 0;
        depth += i32::from(**token == Token::LParen);
        is_outer
    });
    let ends =
        |token: &&Token| ["FROM", "WHERE", "UNION", "LIMIT", "ORDER"].contains(&&*word(token));
    let list = outer.skip_while(|token| word(token) != keyword).skip(1);
    let list: Vec<_> = list.take_while(|token| !ends(token)).collect();
    let names = |item: &[&Token]| {
        let uncast = item.split(|token| **token == Token::DoubleColon).next().unwrap_or(item);
        let has_alias = item.iter().any(|token| word(token) == "AS");
        let named =
            if has_alias { item } else { uncast }.iter().rev().find_map(|token| match token {
                Token::Word(word) => Some(word.value.clone()),
                _ => None,
            });
        match item.last() {
            Some(Token::Mul) => {
                ["id", "name", "title", "status", "created_at"].map(String::from).into()
            }
            _ => vec![named.unwrap_or("?column?".into())],
        }
    };
    list.split(|token| **token == Token::Comma)
        .filter(|it| !it.is_empty())
        .flat_map(names)
        .collect()
}

/// The likely type of each value that is to be bound, going by its cast or by the name before it.
pub(super) fn parameters_of(statement: &Statement) -> Vec<Cell> {
    let (tokens, mut cells) = (&statement.0, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let Token::Placeholder(mark) = token else { continue };
        let number = mark.strip_prefix('$').and_then(|it| it.parse().ok());
        let number = number.unwrap_or(cells.len() + 1).clamp(1, MAX_COLUMNS);
        let cast = tokens.get(at + 2).filter(|_| tokens[at + 1] == Token::DoubleColon);
        let before = tokens[..at].iter().rev().take(2).find(|it| matches!(it, Token::Word(_)));
        cells.resize(cells.len().max(number), Cell::Text(""));
        if let Some(Token::Word(name)) = cast.or(before) {
            cells[number - 1] = Cell::named(&name.value);
        }
    }
    cells
}
