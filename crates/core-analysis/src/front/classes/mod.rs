//! Java, Kotlin and C#. Their code is in classes, which see each other across files, and the three
//! are lowered through one outline of those.

mod csharp;
mod definition;
mod java;
mod kotlin;
mod names;
mod outline;
mod spelling;
mod statement;

use names::{Names, Receiver};
use outline::Type;
pub(super) use spelling::respelled;

use super::builder::{Builder, Lower};
use super::semantics::{Members, Semantics};
use super::syntax::Node;
use crate::ir::{ANY_PACKAGE, Argument, Expr, Name, Pattern, VariableId, name};
use crate::language::Language;

pub(super) const SEMANTICS: Semantics = Semantics {
    has_exceptions: true,
    has_decorators: true,
    has_this: true,
    omitted_is_null: true,
    types_are_enforced: true,
    files_share_names: true,
    resolves_by_type: true,
    members: Members { text: Some("toString"), ..Members::NONE },
    ..Semantics::PLAIN
};
pub(super) const JAVA: Semantics = Semantics { fields_are_apart: true, ..SEMANTICS };

/// The files of a program go through each stage together, after a first in which their names are
/// given lazy values.
#[derive(Clone, Copy)]
enum Stage {
    /// Every class is defined, so that each interface knows its implementations.
    Define,
    /// Static fields get their values, and annotations are applied.
    Initialise,
    Run,
}

struct Front<'a, 't> {
    builder: &'a mut Builder,
    language: Language,
    path: &'a str,
    /// As it was written.
    source: &'t str,
    names: Names,
    /// What a name with no object may be a member of, innermost last.
    receivers: Vec<Receiver>,
    /// The blocks of the present function that can be left with a value, innermost last.
    exits: Vec<Exit<'t>>,
    /// The present function's `out` parameters.
    cells: Vec<Name>,
    /// The type that a `new()` with none would make.
    expected: Option<Node<'t>>,
    /// What the C# chain after a `?` starts at.
    chained: Option<Expr>,
    /// Where the Kotlin chain starts whose `!` has been applied to all of it.
    negated_at: Option<u32>,
    later: [Vec<Later>; 3],
}

/// A statement of a later stage: it reads a member of a package, along a way of names.
struct Later {
    package: Name,
    way: Vec<Name>,
    then: Then,
}

#[derive(Clone, Copy)]
enum Then {
    Nothing,
    Call,
    /// It shares its members with the other parts of the class of this name.
    Unite(Name),
}

struct Exit<'t> {
    label: &'t str,
    /// None for a loop's body.
    result: Option<VariableId>,
}

impl Lower for Front<'_, '_> {
    fn builder(&mut self) -> &mut Builder {
        self.builder
    }
}

pub(super) fn lower(
    builder: &mut Builder,
    root: Node,
    language: Language,
    (path, source): (&str, &str),
) {
    let mut front = Front {
        builder,
        language,
        path,
        source,
        names: Names::default(),
        receivers: Vec::new(),
        exits: Vec::new(),
        cells: Vec::new(),
        expected: None,
        chained: None,
        negated_at: None,
        later: Default::default(),
    };
    let declarations = match language {
        Language::Java => front.java_file(root),
        Language::Kotlin => front.kotlin_file(root),
        _ => front.csharp_file(root, name("")),
    };
    front.builder.stage(declarations);
    for stage in std::mem::take(&mut front.later) {
        let statements = stage.into_iter().map(Later::statement).collect();
        front.builder.stage(statements);
    }
    front.builder.see_packages(front.names.packages);
}

impl Later {
    fn statement(self) -> Expr {
        let at = |way: &[Name]| {
            let member =
                |object, key: &Name| Expr::Member(Box::new(object), *key, Default::default());
            way.iter().fold(Expr::Package(self.package), member)
        };
        let inherit = |heir, parent| Expr::Inherit(Box::new(at(heir)), Box::new(at(parent)));
        match self.then {
            Then::Nothing => at(&self.way),
            Then::Call => {
                at(&self.way).call(vec![Argument::Spread(Expr::Unknown)], Default::default())
            }
            Then::Unite(whole) => {
                let whole = &[whole];
                Expr::Block(vec![inherit(&self.way, whole), inherit(whole, &self.way)])
            }
        }
    }
}

impl<'t> Front<'_, 't> {
    fn plan(&mut self, stage: Stage, package: Name, way: Vec<Name>, then: Then) {
        self.later[stage as usize].push(Later { package, way, then });
    }

    /// Two files may declare one name, so each declaration is kept under a key of its own as well.
    fn own_key(&self, own: &str) -> Name {
        name(&format!("<{own} in {}>", self.path))
    }

    /// Declares what a file has at its top, which `top` holds as if the file were a class.
    fn declarations(&mut self, package: Name, top: &Type<'t>) -> Vec<Expr> {
        let mut all = Vec::new();
        for (key, value) in self.members(top, Some((package, &[]))) {
            all.push(Expr::Declare(package, key, Box::new(value)));
        }
        // A project file, too, can bring a namespace into every file.
        let is_csharp = self.language == Language::CSharp;
        for own in top.nested.iter().filter(|_| is_csharp) {
            let value = self.lazy(|this| this.builder.member(Expr::Package(package), own.name));
            all.push(Expr::Declare(name(ANY_PACKAGE), own.name, Box::new(value)));
        }
        all
    }

    fn value(&mut self, node: Node<'t>) -> Expr {
        self.nested(node.span(), Expr::Unknown, |this| {
            let own = match this.language {
                Language::Java => this.java(node),
                Language::Kotlin => this.kotlin(node),
                _ => this.csharp(node),
            };
            own.unwrap_or_else(|| this.common(node))
        })
    }

    fn optional(&mut self, node: Option<Node<'t>>) -> Expr {
        node.map_or(Expr::Null, |node| self.value(node))
    }

    fn field(&mut self, node: Node<'t>, role: &'static str) -> Expr {
        self.optional(node.field(role))
    }

    fn arguments(&mut self, list: Option<Node<'t>>) -> Vec<Argument> {
        let argument = |node: Node<'t>| {
            let mut parts = node.children();
            let is_wrapped = node.kind().ends_with("argument") || node.kind().ends_with("_pair");
            match (parts.next().filter(|_| is_wrapped), parts.last()) {
                (Some(key), Some(value)) => Argument::Named(key.name(), self.value(value)),
                (Some(only), None) if only.kind() == "spread_expression" => {
                    Argument::Spread(self.optional(only.first()))
                }
                (only, _) => Argument::Plain(self.value(only.unwrap_or(node))),
            }
        };
        list.into_iter().flat_map(Node::children).map(argument).collect()
    }

    /// Evaluates `value` once, for code that needs it several times.
    fn holding(&mut self, value: Expr, lower: impl FnOnce(&mut Self, VariableId) -> Expr) -> Expr {
        let held = self.builder.temporary();
        Expr::Block(vec![Pattern::Variable(held).assign(value), lower(self, held)])
    }
}

/// The named node that follows a token.
fn after<'t>(node: Node<'t>, token: &str) -> Option<Node<'t>> {
    let start = node.child(token)?.span().end;
    node.children().find(|child| child.span().start >= start)
}
