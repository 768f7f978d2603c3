//! Kotlin: calls and lambdas. A lambda's receiver and a call's type arguments travel as arguments
//! with hidden names.

use regex::regex;

use super::inline::Trailing;
use crate::front::classes::names::Receiver;
use crate::front::classes::outline::{Method, Parameter};
use crate::front::classes::{Front, after};
use crate::front::syntax::Node;
use crate::ir::{Argument, Expr, HIDDEN, NAMESAKE, Name, Operator, Use, name};

const RECEIVER: &str = "<receiver>";

impl<'t> Front<'_, 't> {
    pub(super) fn kotlin_call(&mut self, node: Node<'t>) -> Option<Expr> {
        let lambda = node.child("annotated_lambda").and_then(|it| it.child("lambda_literal"));
        let (mut callee, mut list) = (node.first()?, node.child("value_arguments"));
        if list.is_none() && callee.kind() == "call_expression" && !callee.has("annotated_lambda") {
            (callee, list) = (callee.first()?, callee.child("value_arguments"));
        }
        let object = callee.first().filter(|_| callee.kind() == "navigation_expression");
        let (word, span) = (callee.children().last().unwrap_or(callee).text(), node.span());
        let trailing = lambda.map(|lambda| {
            let object = object.map(|object| (object, callee.has("?.")));
            Trailing { word, object, arguments: list, lambda, span }
        });
        if let Some(inlined) = trailing.and_then(|call| self.inlined(&call)) {
            return Some(inlined);
        }
        let only = list.and_then(Node::first).map(Node::name).unwrap_or_default();
        if let Some(object) = object.filter(|_| word == "apply" && self.has_receiver(only)) {
            let object = self.value(object);
            return Some(self.holding(object, |this, held| {
                let receiver = vec![Argument::Named(name(RECEIVER), Expr::Variable(held))];
                Expr::Block(vec![
                    this.builder.read(only).call(receiver, span),
                    Expr::Variable(held),
                ])
            }));
        }
        let mut arguments = self.arguments(list);
        arguments.extend(lambda.map(|lambda| Argument::Plain(self.value(lambda))));
        let kinds = self.type_arguments(callee);
        for (at, kind) in kinds.iter().enumerate() {
            arguments.push(Argument::Named(type_argument(at), self.class_named(kind)));
        }
        let call = self.callee(callee, name(word), &mut arguments).call(arguments, span);
        // With one type argument, a function that is given no lambda mostly gives that type.
        let kind = kinds.first().filter(|_| kinds.len() == 1 && lambda.is_none());
        Some(call.typed(kind.map(|kind| self.class_named(kind))))
    }

    fn callee(&mut self, callee: Node<'t>, own: Name, arguments: &mut Vec<Argument>) -> Expr {
        let is_plain = callee.kind() == "identifier";
        let object = callee.first().filter(|_| callee.kind() == "navigation_expression");
        if (is_plain || object.is_some()) && self.has_receiver(own) {
            let receiver = match (object, arguments.first_mut()) {
                (Some(object), _) => self.value(object),
                (None, Some(Argument::Plain(first))) => {
                    let first = std::mem::take(first);
                    arguments.remove(0);
                    first
                }
                _ => self.this(None),
            };
            arguments.push(Argument::Named(name(RECEIVER), receiver));
            return self.builder.read(own);
        }
        if !is_plain {
            return self.value(callee);
        }
        if self.builder.is_local(local_function(own)) {
            return self.builder.read(local_function(own));
        }
        if self.builder.is_local(own) {
            arguments.push(Argument::Named(name(NAMESAKE), self.builder.read(own)));
        }
        self.member_named(own, Use::Call)
    }

    /// Whether a local variable is declared as a function with a receiver.
    fn has_receiver(&self, word: Name) -> bool {
        if word.is_empty() || !self.builder.is_local(word) {
            return false;
        }
        let before = self.source.get(..self.builder.position()).unwrap_or_default();
        let kind = before.rsplit_once(&format!("{word}: ")).map_or("", |(_, kind)| kind);
        regex!(r"^\(?(suspend )?[A-Za-z0-9<>.?*]+\.\(").is_match(kind)
    }

    /// Those after a callee, which the tree does not have, unless they have arguments themselves.
    fn type_arguments(&self, callee: Node) -> Vec<&'t str> {
        let rest = self.source.get(callee.span().end as usize..).unwrap_or_default();
        let list = regex!(r"^<([A-Za-z0-9_., ]+)>").captures(rest).and_then(|it| it.get(1));
        list.into_iter().flat_map(|list| list.as_str().split(',')).map(str::trim).collect()
    }

    pub(super) fn kotlin_lambda(&mut self, node: Node<'t>) -> Expr {
        let declared: Vec<_> =
            node.child("lambda_parameters").into_iter().flat_map(Node::children).collect();
        let own = |at: usize| name(&format!("<argument {at} at {}>", node.span().start));
        let parameter = |at| {
            let kind = declared.get(at).and_then(|it| after(*it, ":"));
            Parameter { name: own(at), kind, ..Parameter::default() }
        };
        let parameters = (0..declared.len().max(1)).map(parameter).collect();
        let method =
            Method { span: node.span(), parameters, has_hidden: true, ..Method::default() };
        let id = self.function_of(&method, None, |this| {
            let variable = name(&format!("<receiver at {}>", node.span().start));
            let mut body = vec![this.take_hidden(variable, name(RECEIVER))];
            this.receivers.push(Receiver { variable, label: name(""), is_sure: false });
            for (at, target) in declared.iter().enumerate() {
                body.push(this.declared(*target).assign(this.builder.read(own(at))));
            }
            if declared.is_empty() {
                let (it, mut value) = (name("it"), this.builder.read(own(0)));
                // A lambda that takes nothing sees the `it` of the one around it.
                if this.builder.is_local(it) {
                    value = value.binary(Operator::Coalesce, this.builder.read(it), node.span());
                }
                body.push(this.declare(it).assign(value));
            }
            body.push(this.lambda_body(node).returned());
            Expr::Block(body)
        });
        Expr::Closure(id, Vec::new())
    }

    pub(in crate::front::classes) fn take_types(&mut self, reified: &[Name]) -> Vec<Expr> {
        reified
            .iter()
            .enumerate()
            .map(|(at, own)| self.take_hidden(*own, type_argument(at)))
            .collect()
    }

    fn take_hidden(&mut self, variable: Name, key: Name) -> Expr {
        let value = self.builder.read(name(HIDDEN)).index(Expr::Str(key), Default::default());
        self.declare(variable).assign(value)
    }
}

fn type_argument(at: usize) -> Name {
    name(&format!("<type {at}>"))
}

/// Functions and variables have names apart.
pub(super) fn local_function(own: Name) -> Name {
    name(&format!("{own}()"))
}
