//! Kotlin: the library's functions whose lambda is a part of its caller. It runs in place, may have
//! a receiver, and a `return` in it leaves the caller.

use crate::front::builder::{Declare, Lower};
use crate::front::classes::{Exit, Front};
use crate::front::syntax::Node;
use crate::ir::{
    Argument, Catches, Expr, Handler, Over, Pattern, Span, Try, Use, VariableId, name,
};

/// A call with a lambda after its arguments.
pub(super) struct Trailing<'t> {
    pub(super) word: &'t str,
    /// What is before the dot, and whether that is `?.`.
    pub(super) object: Option<(Node<'t>, bool)>,
    pub(super) arguments: Option<Node<'t>>,
    pub(super) lambda: Node<'t>,
    pub(super) span: Span,
}

#[derive(Clone, Copy)]
enum Gives {
    Result,
    /// The result, or null after an error.
    Attempt,
    Subject,
    SubjectIf(bool),
    /// Its lambda runs for each item.
    Nothing,
    /// The subject is a new value, on which this method is then called.
    Built(&'static str),
    /// The subject is a new value, which goes to this method of the receiver around it.
    Added(&'static str),
}

/// Whether the subject is the lambda's receiver, the function that makes it, and what is given.
fn meaning(word: &str) -> Option<(bool, Option<&'static str>, Gives)> {
    Some(match word {
        "let" | "use" | "withLock" | "withPermit" | "synchronized" | "runBlocking"
        | "withContext" | "coroutineScope" | "supervisorScope" | "withTimeout"
        | "withTimeoutOrNull" => (false, None, Gives::Result),
        "run" | "with" => (true, None, Gives::Result),
        "runCatching" => (true, None, Gives::Attempt),
        "also" => (false, None, Gives::Subject),
        "apply" => (true, None, Gives::Subject),
        "takeIf" | "takeUnless" => (false, None, Gives::SubjectIf(word == "takeIf")),
        "forEach" => (false, None, Gives::Nothing),
        "buildString" => (true, Some("StringBuilder"), Gives::Built("toString")),
        "buildList" | "buildSet" | "buildJsonArray" => (true, Some("listOf"), Gives::Subject),
        "buildMap" | "buildJsonObject" => (true, Some("mapOf"), Gives::Subject),
        "putJsonObject" => (true, Some("mapOf"), Gives::Added("put")),
        "putJsonArray" => (true, Some("listOf"), Gives::Added("put")),
        "addJsonObject" => (true, Some("mapOf"), Gives::Added("add")),
        _ => return None,
    })
}

impl<'t> Front<'_, 't> {
    /// None for a function that is not one of these.
    pub(super) fn inlined(&mut self, call: &Trailing<'t>) -> Option<Expr> {
        let (is_receiver, maker, gives) = meaning(call.word)?;
        let subject = match (maker, call.object) {
            (Some(maker), _) => Some(self.word(maker).call(Vec::new(), call.span)),
            (None, Some((object, _))) => Some(self.value(object)),
            (None, None) if call.word == "with" => {
                call.arguments?.first()?.first().map(|it| self.value(it))
            }
            (None, None) if matches!(gives, Gives::Result | Gives::Attempt) => None,
            (None, None) => Some(self.this(None)),
        };
        if let Gives::Nothing = gives {
            return Some(self.repeat(subject, Over::Items, |this| {
                let item = this.lambda_target(call.lambda);
                this.exits.push(Exit { label: call.word, result: None });
                let body = this.lambda_body(call.lambda);
                this.exits.pop();
                (item, body)
            }));
        }
        let has_subject = subject.is_some();
        Some(self.holding(subject.unwrap_or_default(), |this, held| {
            let result = this.in_place(call, has_subject.then_some(held), is_receiver, gives);
            let value = this.given(call, gives, result, held);
            match call.object {
                Some((_, true)) => {
                    Expr::choose(Expr::Present(Box::new(Expr::Variable(held))), value, Expr::Null)
                }
                _ => value,
            }
        }))
    }

    fn in_place(
        &mut self,
        call: &Trailing<'t>,
        subject: Option<VariableId>,
        is_receiver: bool,
        gives: Gives,
    ) -> Expr {
        let receivers = self.receivers.len();
        let result = self.with_exit(call.word, |this, result| {
            let target = match subject {
                None => Pattern::Ignore,
                Some(_) if is_receiver => {
                    let variable = this.receive(name(call.word), true);
                    this.builder.bind(variable, Declare::InBlock)
                }
                Some(_) => this.lambda_target(call.lambda),
            };
            let start = target.assign(subject.map_or(Expr::Null, Expr::Variable));
            let mut body = Pattern::Variable(result).assign(this.lambda_body(call.lambda));
            if let Gives::Attempt = gives {
                let handlers = vec![Handler {
                    catches: Catches::Everything,
                    pattern: Pattern::Ignore,
                    body: Expr::Null,
                }];
                body = Expr::Try(Box::new(Try {
                    body,
                    handlers,
                    otherwise: Expr::Null,
                    finally: Expr::Null,
                }));
            }
            Expr::Block(vec![start, Expr::Breakable(Box::new(body))])
        });
        self.receivers.truncate(receivers);
        result
    }

    fn given(&mut self, call: &Trailing<'t>, gives: Gives, result: Expr, held: VariableId) -> Expr {
        let subject = Expr::Variable(held);
        let last = match gives {
            Gives::Result | Gives::Attempt | Gives::Nothing => return result,
            Gives::SubjectIf(true) => return Expr::choose(result, subject, Expr::Null),
            Gives::SubjectIf(false) => return Expr::choose(result, Expr::Null, subject),
            Gives::Subject => subject,
            Gives::Built(method) => {
                self.builder.member(subject, name(method)).call(Vec::new(), call.span)
            }
            Gives::Added(method) => {
                let mut arguments = self.arguments(call.arguments);
                arguments.push(Argument::Plain(subject));
                self.member_named(name(method), Use::Call).call(arguments, call.span)
            }
        };
        Expr::Block(vec![result, last])
    }

    fn lambda_target(&mut self, lambda: Node<'t>) -> Pattern {
        match lambda.child("lambda_parameters") {
            Some(list) if list.children().count() > 1 => self.declared(list),
            Some(list) => list.first().map_or(Pattern::Ignore, |only| self.declared(only)),
            None => self.declare(name("it")),
        }
    }

    pub(super) fn lambda_body(&mut self, lambda: Node<'t>) -> Expr {
        self.statements(lambda.children().filter(|it| it.kind() != "lambda_parameters"))
    }
}
