//! What came of a call.

use mcpgate_model::Gap;

#[derive(Clone, Debug)]
pub enum Answer {
    Reply {
        is_error: bool,
        code: Option<i64>,
        text: String,
    },
    /// No reply came, and the server has to be restarted. The gap says why.
    Lost(Gap),
}
