//! Follows a reply through the code, and notes each field that is read from it. The result of any
//! call that leaves the code may be one.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::shape::{Part, REPLY, Shapes};
use super::{Code, Place, WORDS, is_in};
use crate::ir::{Argument, Call, Expr, Name, Operator, Over, Pattern, Role};
use crate::walk::{given, held, word};

const MAX_STEPS: usize = 200_000;
const MAX_CALL_DEPTH: usize = 8;
/// A name that more functions share says nothing of which one is meant.
const MAX_NAMESAKES: usize = 3;

type Seen = Option<Part>;

pub(super) struct Reader<'a> {
    pub(super) code: &'a Code,
    pub(super) shapes: Shapes,
    pub(super) steps: usize,
    depth: usize,
    results: FxHashMap<(Place, Vec<Seen>), Seen>,
    frame: Frame,
}

#[derive(Default)]
struct Frame {
    file: usize,
    variables: FxHashMap<Name, Part>,
    returned: Seen,
}

impl<'a> Reader<'a> {
    pub(super) fn new(code: &'a Code) -> Self {
        let (shapes, results) = (Shapes::new(), FxHashMap::default());
        Self { code, shapes, steps: 0, depth: 0, results, frame: Frame::default() }
    }

    pub(super) fn is_spent(&mut self) -> bool {
        self.steps += 1;
        self.steps > MAX_STEPS
    }

    pub(super) fn run(&mut self, place: Place, arguments: &[Seen]) -> Seen {
        let key = (place, arguments.to_vec());
        if self.depth == MAX_CALL_DEPTH || self.results.contains_key(&key) {
            return self.results.get(&key).copied().flatten();
        }
        self.results.insert(key.clone(), None);
        let caller =
            std::mem::replace(&mut self.frame, Frame { file: place.0, ..Frame::default() });
        self.depth += 1;
        let result = self.enter(place.1, arguments);
        (self.depth, self.frame) = (self.depth - 1, caller);
        self.results.insert(key, result);
        result
    }

    /// Runs a function among the present variables, as a closure does.
    fn enter(&mut self, id: u32, arguments: &[Seen]) -> Seen {
        let function = self.code.function((self.frame.file, id));
        let receivers = usize::from(matches!(function.role, Role::Method | Role::ClassMethod));
        for (at, parameter) in function.parameters.iter().skip(receivers).enumerate() {
            self.bind(&parameter.pattern, arguments.get(at).copied().flatten());
        }
        let outer = self.frame.returned.take();
        let last = self.read(&function.body);
        std::mem::replace(&mut self.frame.returned, outer).or(last)
    }

    fn name(&self, expr: &Expr) -> Name {
        word(&self.code.units[self.frame.file], expr)
    }

    fn bind(&mut self, pattern: &'a Pattern, seen: Seen) {
        let Some(part) = seen else { return };
        match pattern {
            Pattern::Variable(id) => {
                let name = self.code.units[self.frame.file].variables[*id as usize].name;
                self.frame.variables.insert(name, part);
            }
            Pattern::Record(fields, _) => fields.iter().for_each(|(name, inner)| {
                let field = self.shapes.field(part, *name);
                self.bind(inner, field);
            }),
            // Such as an index and its item, or the replies to several requests.
            Pattern::List(all, _) | Pattern::Results(all) => {
                all.iter().for_each(|it| self.bind(it, seen))
            }
            Pattern::Default(inner, _) => self.bind(inner, seen),
            Pattern::Ignore | Pattern::Member(..) | Pattern::Index(..) => {}
        }
    }

    fn read_all(&mut self, all: impl IntoIterator<Item = &'a Expr>) -> Vec<Seen> {
        all.into_iter().map(|expr| self.read(expr)).collect()
    }

    fn read(&mut self, expr: &'a Expr) -> Seen {
        if self.is_spent() {
            return None;
        }
        let first = |all: Vec<Seen>| all.into_iter().flatten().next();
        match expr {
            Expr::Variable(_) => self.frame.variables.get(&self.name(expr)).copied(),
            Expr::Member(of, name, _) => {
                let part = self.read(of)?;
                if *name == "length" {
                    self.shapes.use_as(part, "array");
                    return None;
                }
                self.shapes.field(part, *name)
            }
            Expr::Index(of, key, _) => match (self.read(of), self.read(key), &**key) {
                (Some(part), _, Expr::Str(name)) => self.shapes.field(part, *name),
                (Some(part), _, Expr::Number(_)) => self.shapes.item(part),
                _ => None,
            },
            Expr::Call(call) => self.call(call),
            Expr::Binary(operator, left, right, _) => self.binary(*operator, left, right),
            Expr::Typed(value, annotation) => {
                let part = self.read(value)?;
                self.declare(part, annotation, self.frame.file, 0);
                Some(part)
            }
            Expr::Assign(pattern, value) => {
                let seen = self.read(value);
                self.bind(pattern, seen);
                seen
            }
            Expr::Return(value) => {
                let seen = self.read(value);
                self.frame.returned = self.frame.returned.max(seen);
                None
            }
            Expr::Loop(repeat) => {
                let source = repeat.source.as_ref().and_then(|source| self.read(source));
                let item = source
                    .filter(|_| repeat.over != Over::Keys)
                    .and_then(|it| self.shapes.item(it));
                self.bind(&repeat.pattern, item);
                self.read(&repeat.body);
                None
            }
            Expr::Closure(id, _) => self.enter(*id, &[]).and(None),
            Expr::Slice(inner, _) | Expr::Propagate(inner) | Expr::Breakable(inner) => {
                self.read(inner)
            }
            Expr::Not(inner)
            | Expr::Present(inner)
            | Expr::Throw(inner)
            | Expr::Decorate(_, inner, _) => self.read(inner).and(None),
            Expr::Block(all) => self.read_all(all).pop()?,
            Expr::Results(all) => first(self.read_all(all)),
            Expr::Concat(all) => first(self.read_all(all)).and(None),
            Expr::List(all) => {
                first(self.read_all(all.iter().map(given))).filter(|it| *it == REPLY)
            }
            Expr::Record(_, all) => first(self.read_all(all.iter().map(held))).and(None),
            Expr::If(arms, otherwise) => {
                let taken =
                    arms.iter().map(|(test, body)| self.read_all([test, body])[1]).collect();
                first(taken).or(self.read(otherwise))
            }
            Expr::Try(attempt) => first(self.read_all([&attempt.body, &attempt.otherwise])),
            _ => None,
        }
    }

    fn binary(&mut self, operator: Operator, left: &'a Expr, right: &'a Expr) -> Seen {
        let sides = [(self.read(left), right), (self.read(right), left)];
        for (at, (seen, other)) in sides.into_iter().enumerate() {
            match (seen, operator, other) {
                (Some(part), Operator::In, Expr::Str(name)) if at == 1 => {
                    _ = self.shapes.field(part, *name)
                }
                (Some(part), Operator::Equal | Operator::In, _) => {
                    literals(other).into_iter().for_each(|it| self.shapes.compare(part, it))
                }
                (Some(part), Operator::Less | Operator::AtMost | Operator::Minus, _)
                | (Some(part), Operator::Slash | Operator::Arithmetic, Expr::Number(_)) => {
                    self.shapes.use_as(part, "number")
                }
                (Some(part), Operator::Or | Operator::Coalesce, _) => self.fall_back(part, other),
                _ => {}
            }
        }
        match operator {
            Operator::Or | Operator::Coalesce => sides[0].0.or(sides[1].0),
            Operator::And => sides[1].0,
            _ => None,
        }
    }

    /// What stands in for a missing value is of its kind.
    fn fall_back(&mut self, part: Part, default: &Expr) {
        match default {
            Expr::List(_) => self.shapes.use_as(part, "array"),
            Expr::Record(..) => self.shapes.use_as(part, "object"),
            Expr::Number(_) => self.shapes.use_as(part, "number"),
            Expr::Bool(_) => self.shapes.use_as(part, "boolean"),
            _ => {}
        }
    }

    fn call(&mut self, call: &'a Call) -> Seen {
        let name = self.name(&call.callee);
        let owner = match &call.callee {
            Expr::Member(owner, ..) => Some(&**owner),
            _ => None,
        };
        let receiver = self.read(owner.unwrap_or(&call.callee)).filter(|_| owner.is_some());
        let expressions: Vec<_> = call.arguments.iter().map(given).collect();
        if let Some(result) = receiver.and_then(|part| self.method(part, name, &expressions)) {
            return result;
        }
        let arguments = self.read_all(expressions.iter().copied());
        let given = arguments.iter().flatten().copied().next();
        let callees = self.callees(owner, name);
        let is_spread = matches!(call.arguments[..], [Argument::Keywords(_)]);
        let mut is_passed = receiver.is_none();
        if let Some(part) = given.filter(|_| callees.is_empty() || is_spread) {
            // A schema or a model is given the value, or is named beside it.
            let named = owner.into_iter().chain([&call.callee]).chain(expressions.iter().copied());
            for model in named.filter(|it| self.is_model(it, self.frame.file)).collect::<Vec<_>>() {
                self.declare(part, model, self.frame.file, 0);
                is_passed = true;
            }
            if let Some(kind) = WORDS.uses.of(name) {
                self.shapes.use_as(part, kind);
            }
        }
        match callees.is_empty() {
            true => given.filter(|_| is_passed).or((!call.is_new).then_some(REPLY)),
            false => callees.into_iter().map(|it| self.run(it, &arguments)).max()?.or(Some(REPLY)),
        }
    }

    /// `None` for a method that JSON's values do not have, which is then a client's.
    fn method(&mut self, part: Part, name: Name, arguments: &[&'a Expr]) -> Option<Seen> {
        if let [Expr::Str(key), rest @ ..] = arguments
            && is_in(&WORDS.getters, name)
            && !key.contains('/')
        {
            let field = self.shapes.field(part, *key);
            field.zip(rest.first()).inspect(|(field, default)| self.fall_back(*field, default));
            return Some(field.or(self.read_all(rest.iter().copied()).pop().flatten()));
        }
        let kind = WORDS.uses.of(name);
        if kind.is_none() && !is_in(&WORDS.passes, name) && name != "slice" {
            return None;
        }
        kind.inspect(|kind| self.shapes.use_as(part, kind));
        let passed = if kind == Some("array") { self.shapes.item(part) } else { Some(part) };
        let mut result = Some(part);
        for argument in arguments {
            let seen = match argument {
                Expr::Closure(id, _) if name == "reduce" => self.enter(*id, &[None, passed]),
                Expr::Closure(id, _) => self.enter(*id, &[passed]),
                _ => {
                    let callees = self.callees(None, self.name(argument));
                    callees.into_iter().map(|it| self.run(it, &[passed])).max().flatten()
                }
            };
            result = seen.filter(|_| name == "then").or(result);
        }
        Some(match kind {
            _ if is_in(&WORDS.pickers, name) => passed,
            None => result,
            Some("array") if name != "map" && name != "join" => result,
            Some(_) => None,
        })
    }

    fn callees(&self, owner: Option<&Expr>, name: Name) -> Vec<Place> {
        let (code, file) = (self.code, self.frame.file);
        let mut all = code.functions.get(&name).cloned().unwrap_or_default();
        if let Some((home, class)) = owner.and_then(|it| code.class(self.name(it), file)) {
            let mut ids = Vec::new();
            for (_, member) in class.members.iter().filter(|(own, _)| *own == name) {
                crate::walk::walk(member, &mut |expr| {
                    if let Expr::Closure(id, _) = expr {
                        ids.push((home, *id));
                    }
                });
            }
            return ids;
        }
        if all.len() > MAX_NAMESAKES {
            all.retain(|place| place.0 == file);
        }
        all.truncate(MAX_NAMESAKES);
        all
    }
}

pub(super) fn literals(expr: &Expr) -> Vec<Value> {
    match expr {
        Expr::Str(text) if !text.is_empty() => vec![text.as_str().into()],
        Expr::Number(Some(number)) => vec![(*number).into()],
        Expr::List(items) => items.iter().map(given).flat_map(literals).collect(),
        _ => Vec::new(),
    }
}
