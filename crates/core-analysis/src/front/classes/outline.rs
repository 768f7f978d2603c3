//! Declarations, in the terms that Java, Kotlin and C# share.

use crate::front::syntax::Node;
use crate::ir::{Name, Sort, Span};

#[derive(Default)]
pub(super) struct Type<'t> {
    pub(super) name: Name,
    pub(super) sort: Sort,
    /// Its name stands for its one instance.
    pub(super) is_singleton: bool,
    /// Other declarations have more of its members.
    pub(super) is_partial: bool,
    pub(super) bases: Vec<Node<'t>>,
    /// For the base class's constructor.
    pub(super) base_arguments: Option<Node<'t>>,
    /// The parameters after its name, which are fields too.
    pub(super) primary: Option<Vec<Parameter<'t>>>,
    pub(super) fields: Vec<Field<'t>>,
    pub(super) methods: Vec<Method<'t>>,
    pub(super) constructors: Vec<Method<'t>>,
    pub(super) nested: Vec<Type<'t>>,
    /// An enum's, each with the arguments of its constructor.
    pub(super) constants: Vec<(Name, Option<Node<'t>>)>,
}

/// One with no name is a block that runs among the initialisers.
#[derive(Default)]
pub(super) struct Field<'t> {
    pub(super) name: Name,
    pub(super) kind: Option<Node<'t>>,
    pub(super) value: Option<Node<'t>>,
    pub(super) is_static: bool,
    pub(super) annotations: Vec<Annotation<'t>>,
}

#[derive(Default)]
pub(super) struct Method<'t> {
    pub(super) name: Name,
    pub(super) span: Span,
    pub(super) annotations: Vec<Annotation<'t>>,
    pub(super) parameters: Vec<Parameter<'t>>,
    pub(super) returns: Option<Node<'t>>,
    pub(super) body: Option<Node<'t>>,
    pub(super) is_static: bool,
    pub(super) is_getter: bool,
    /// It is called as a method of its first parameter.
    pub(super) is_extension: bool,
    /// It takes hidden arguments, such as the types that it has as values.
    pub(super) has_hidden: bool,
    pub(super) reified: Vec<Name>,
    pub(super) delegation: Option<Delegation<'t>>,
}

/// A constructor's call of another, with its arguments.
#[derive(Clone, Copy)]
pub(super) enum Delegation<'t> {
    Own(Option<Node<'t>>),
    Base(Option<Node<'t>>),
}

#[derive(Clone, Default)]
pub(super) struct Parameter<'t> {
    pub(super) name: Name,
    pub(super) kind: Option<Node<'t>>,
    pub(super) default: Option<Node<'t>>,
    pub(super) is_rest: bool,
    pub(super) is_out: bool,
    pub(super) annotations: Vec<Annotation<'t>>,
}

#[derive(Clone, Copy)]
pub(super) struct Annotation<'t> {
    /// Without its package.
    pub(super) name: &'t str,
    pub(super) arguments: Option<Node<'t>>,
    pub(super) span: Span,
}

impl<'t> Annotation<'t> {
    pub(super) fn new(node: Node, name: &'t str, arguments: Option<Node<'t>>) -> Self {
        Self { name: name.rsplit('.').next().unwrap_or(name), arguments, span: node.span() }
    }
}

impl Parameter<'_> {
    pub(super) fn named(node: Node) -> Self {
        Self { name: node.name(), ..Self::default() }
    }
}
