//! What a SQL database does with a statement: it keeps a connection's transaction, refuses a write
//! where a real one would, and says when a change would last.

use mcpgate_model::{Backend, Event};
use sqlparser::tokenizer::Token;

use super::MAX_KEPT;
use super::rows::{Row, row_of};
use crate::observe::Recorder;
use crate::sql::{Statement, statements, word};

const CHANGES: [&str; 5] = ["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE"];
const DEFINITIONS: [&str; 5] = ["CREATE", "DROP", "ALTER", "TRUNCATE", "GRANT"];

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    Syntax,
    ReadOnly,
}

pub(super) struct Done {
    pub(super) verb: String,
    pub(super) row: Row,
    /// Whether it has only the row's names, and no row.
    pub(super) is_empty: bool,
}

pub(super) struct SqlSession {
    backend: Backend,
    recorder: Recorder,
    pub(super) commits_itself: bool,
    pub(super) is_in_transaction: bool,
    /// For the transactions to come.
    pub(super) is_read_only: bool,
    /// What the present or the next transaction has been told instead.
    is_read_only_now: Option<bool>,
    uncommitted: Vec<String>,
}

impl SqlSession {
    pub(super) fn new(backend: Backend, recorder: &Recorder) -> Self {
        Self {
            backend,
            recorder: recorder.clone(),
            commits_itself: true,
            is_in_transaction: false,
            is_read_only: false,
            is_read_only_now: None,
            uncommitted: Vec::new(),
        }
    }

    pub(super) fn read(&self, text: &str, may_be_several: bool) -> Result<Vec<Statement>, Refusal> {
        let most = if may_be_several { MAX_KEPT } else { 1 };
        statements(text, self.backend).filter(|it| it.len() <= most).ok_or(Refusal::Syntax)
    }

    pub(super) fn record(&self, text: &str, values: Vec<String>) {
        let event = Event::Statement { backend: self.backend, text: text.to_owned(), values };
        self.recorder.record(None, event);
    }

    /// The outcome of each statement, up to the first that is refused.
    pub(super) fn run(&mut self, text: &str, may_be_several: bool) -> Vec<Result<Done, Refusal>> {
        let mut outcomes = Vec::new();
        match self.read(text, may_be_several) {
            Err(refusal) => outcomes.push(Err(refusal)),
            Ok(all) => {
                for statement in &all {
                    outcomes.push(self.execute(statement));
                    if outcomes.last().is_some_and(Result::is_err) {
                        break;
                    }
                }
            }
        }
        outcomes
    }

    fn execute(&mut self, statement: &Statement) -> Result<Done, Refusal> {
        let words: Vec<_> = statement.0.iter().map(word).collect();
        let (verb, line) = (words[0].as_str(), words.join(" "));
        let mode = [("READ ONLY", true), ("READ WRITE", false)];
        let mode = mode.into_iter().find_map(|(said, mode)| line.contains(said).then_some(mode));
        let value = statement.0.last().map(Token::to_string).unwrap_or_default().to_uppercase();
        let is_on = ["ON", "1", "TRUE"].contains(&value.trim_matches('\''));
        match verb {
            "BEGIN" | "START" => {
                self.is_in_transaction = true;
                self.is_read_only_now = mode.or(self.is_read_only_now);
            }
            "COMMIT" | "END" => self.end(true),
            "ROLLBACK" | "ABORT" if !line.contains(" TO ") => self.end(false),
            "SET" if line.contains("AUTOCOMMIT") => self.commits_itself = is_on,
            "SET" if line.contains("_READ_ONLY") => self.is_read_only = is_on,
            "SET" if line.contains("SESSION") => {
                self.is_read_only = mode.unwrap_or(self.is_read_only)
            }
            "SET" => self.is_read_only_now = mode.or(self.is_read_only_now),
            _ => {
                self.is_in_transaction |= !self.commits_itself;
                let is_write = writes(statement, &words);
                if is_write && self.is_read_only_now.unwrap_or(self.is_read_only) {
                    return Err(Refusal::ReadOnly);
                }
                if is_write && self.uncommitted.len() < MAX_KEPT {
                    let tokens: Vec<_> = statement.0.iter().map(Token::to_string).collect();
                    self.uncommitted.push(tokens.join(" "));
                }
                let commits = self.backend == Backend::Mysql && DEFINITIONS.contains(&verb);
                if commits || !self.is_in_transaction {
                    self.end(true);
                }
            }
        }
        // Drivers ask for the types that extensions add, and would have to be told the truth.
        let is_empty = line.contains("PG_TYPE");
        Ok(Done { verb: verb.to_owned(), row: row_of(statement), is_empty })
    }

    fn end(&mut self, commits: bool) {
        (self.is_in_transaction, self.is_read_only_now) = (false, None);
        for text in self.uncommitted.drain(..).filter(|_| commits) {
            self.recorder.record(None, Event::Commit { text });
        }
    }
}

fn writes(statement: &Statement, words: &[String]) -> bool {
    let verb = words[0].as_str();
    let starts_inner = |at: usize| {
        words[at - 1] == "ANALYZE" || [Token::LParen, Token::RParen].contains(&statement.0[at - 1])
    };
    let has_inner =
        (1..words.len()).any(|at| CHANGES[..4].contains(&&*words[at]) && starts_inner(at));
    CHANGES.contains(&verb)
        || DEFINITIONS.contains(&verb)
        || has_inner
            && (verb == "WITH" || verb == "EXPLAIN" && words.iter().any(|it| it == "ANALYZE"))
}
