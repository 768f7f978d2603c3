//! The one small language to which every front end lowers. Everything is an expression.

pub(crate) use crate::name::{Name, name};

/// The member that a class's constructor is stored under, in every language.
pub(crate) const CONSTRUCTOR: &str = "<new>";
/// The member that sets a class's instance fields before its constructor runs.
pub(crate) const FIELD_INITIALISER: &str = "<fields>";

/// The package that holds the functions which are called as methods of their first argument.
pub(crate) const EXTENSIONS: &str = "<extensions>";
/// The package that holds every class, for a file that may see more than it imports.
pub(crate) const ANY_PACKAGE: &str = "*";
/// The parameter that gets the arguments which the source does not write as such. Their names start
/// with `<`.
pub(crate) const HIDDEN: &str = "<hidden>";
/// The hidden argument with the local variable that has the name of what is called. It is called
/// itself if it holds a function.
pub(crate) const NAMESAKE: &str = "<namesake>";
/// The field of the record through which a callee fills an `out` argument.
pub(crate) const OUT: &str = "<out>";

/// Starts a regex literal that replaces every match and not only the first.
pub(crate) const GLOBAL_REGEX: &str = "(?g)";

/// The name of the method that runs when this member is assigned.
pub(crate) fn setter_of(member: &str) -> Name {
    name(&["<set>", member].concat())
}

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

/// An index into [`Unit::functions`].
pub(crate) type FunctionId = u32;
/// An index into [`Unit::variables`]: one mention of a name.
pub(crate) type VariableId = u32;
/// A function or a loop body, each run of which has its own captured variables.
pub(crate) type FrameId = u32;

/// One lowered file.
#[derive(Debug, Default)]
pub(crate) struct Unit {
    pub(crate) functions: Vec<Function>,
    pub(crate) classes: Vec<Class>,
    pub(crate) variables: Vec<Variable>,
    /// By [`FrameId`]: whether a closure captures one of its variables.
    pub(crate) captures: Vec<bool>,
    /// The top-level code. Files that share a namespace run each stage together.
    pub(crate) stages: Vec<FunctionId>,
    pub(crate) imports: Vec<Name>,
    /// The packages whose names it uses with no import of each, nearest first.
    pub(crate) packages: Vec<Name>,
    /// The functions that spell the method which calls a tool, or use a constant that does.
    pub(crate) dispatchers: Vec<FunctionId>,
    /// The first place that the parser could not read, and that may hold code.
    pub(crate) syntax_error: Option<Span>,
    /// The first place that was nested too deeply to lower.
    pub(crate) too_deep: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub(crate) name: Name,
    pub(crate) place: Place,
    /// Another function assigns it, so a handler cannot rely on its start-up value.
    pub(crate) shared: bool,
    /// Of the expression that mentions it.
    pub(crate) span: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Local(u32),
    Captured(FrameId, Name),
    /// The module's own, imported by a wildcard, or built in.
    Global,
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) name: Name,
    pub(crate) span: Span,
    pub(crate) role: Role,
    /// A call of it is true until it is awaited.
    pub(crate) is_async: bool,
    pub(crate) doc: Option<Name>,
    pub(crate) parameters: Vec<Parameter>,
    /// Where the receiver goes when it is not the first parameter.
    pub(crate) this: Option<VariableId>,
    /// Where a list of all its arguments goes, beside the parameters.
    pub(crate) arguments: Option<VariableId>,
    pub(crate) returns: Option<Expr>,
    pub(crate) body: Expr,
    pub(crate) frame: FrameId,
    pub(crate) slots: u32,
    /// The outer names and the members that it mentions: a call graph by name.
    pub(crate) mentions: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Takes no receiver among its parameters.
    #[default]
    Plain,
    /// Takes its receiver as the first parameter, when found through a class.
    Method,
    /// Takes the class as the first parameter.
    ClassMethod,
    /// Runs each time that it is read.
    Getter,
    /// Runs when first read, and is replaced by its result.
    Lazy,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) name: Name,
    pub(crate) kind: ParameterKind,
    pub(crate) pattern: Pattern,
    pub(crate) annotation: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ParameterKind {
    Single,
    Rest,
    Keywords,
}

#[derive(Debug, Default)]
pub(crate) struct Class {
    pub(crate) name: Name,
    pub(crate) bases: Vec<Expr>,
    pub(crate) members: Vec<(Name, Expr)>,
    pub(crate) fields: Vec<Field>,
    pub(crate) sort: Sort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sort {
    #[default]
    Plain,
    /// Its values are a fixed set of constants.
    Enum,
    /// Its values are those of its subclasses.
    Abstract,
    /// It is made to be filled from JSON, and is no service.
    Data,
}

/// A name that is no local variable, in a language where it may be a member of what is around it.
#[derive(Debug)]
pub(crate) struct Sought {
    pub(crate) name: Name,
    /// The package that it is imported from.
    pub(crate) package: Option<Name>,
    /// Innermost first, each with whether it takes the names that nothing declares.
    pub(crate) receivers: Vec<(Expr, bool)>,
    pub(crate) used: Use,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Type,
    Value,
    Call,
}

/// A declared field of a class or a struct.
#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: Name,
    /// Its name in JSON. Empty when its own fields are flattened into the parent's.
    pub(crate) wire: Name,
    /// A function that gives the type, which may be declared further down.
    pub(crate) annotation: FunctionId,
    pub(crate) doc: Option<Name>,
}

#[derive(Debug, Default)]
pub(crate) enum Expr {
    /// Syntax with no translation.
    #[default]
    Unknown,
    Null,
    Bool(bool),
    Number(Option<i64>),
    Str(Name),
    Regex(Name),
    Variable(VariableId),
    Import(Name),
    /// What the current module exports.
    Exports,
    Package(Name),
    /// Gives a package a member, or one more overload of it.
    Declare(Name, Name, Box<Expr>),
    /// The object of which a name is a member.
    Holder(Box<Sought>),
    /// A type with its arguments.
    Generic(Box<Expr>, Vec<Expr>),
    Member(Box<Expr>, Name, Span),
    Index(Box<Expr>, Box<Expr>, Span),
    /// A part of a string or a list.
    Slice(Box<Expr>, Span),
    /// The base classes of the class that holds the running method, bound to this receiver.
    Super(Box<Expr>),
    Call(Box<Call>),
    /// A decorator or an attribute, and what it is put on.
    Decorate(Box<Expr>, Box<Expr>, Span),
    /// A template, or a chain of `+`.
    Concat(Vec<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>, Span),
    Not(Box<Expr>),
    /// Whether a value is neither null nor an error.
    Present(Box<Expr>),
    /// The value if present; otherwise the function returns it.
    Propagate(Box<Expr>),
    List(Vec<Argument>),
    /// Several return values.
    Results(Vec<Expr>),
    /// An object, a dictionary or, with a type, a struct.
    Record(Option<Box<Expr>>, Vec<Property>),
    /// With the defaults, by parameter index, that are computed when the function is defined.
    Closure(FunctionId, Vec<(usize, Expr)>),
    Class(u32),
    /// A value with the type to assume if nothing better is known.
    Typed(Box<Expr>, Box<Expr>),
    Assign(Box<Pattern>, Box<Expr>),
    /// Makes the second value's members visible through the first.
    Inherit(Box<Expr>, Box<Expr>),
    /// A live view of a module-level variable.
    Alias(Name),
    Block(Vec<Expr>),
    /// The arms in order, then the alternative.
    If(Vec<(Expr, Expr)>, Box<Expr>),
    Loop(Box<Loop>),
    /// What `break` leaves, other than a loop.
    Breakable(Box<Expr>),
    Try(Box<Try>),
    Return(Box<Expr>),
    Throw(Box<Expr>),
    Break,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operator {
    And,
    Or,
    Coalesce,
    Equal,
    /// The left side is an element, a key or a substring of the right.
    In,
    Less,
    /// Of sets, that the left is a subset of the right.
    AtMost,
    /// A subtraction, or a difference of sets.
    Minus,
    /// A mask, or an intersection of sets.
    Ampersand,
    /// Division, or the joining of paths.
    Slash,
    /// A remainder, or `%` formatting.
    Percent,
    /// A union of types or of dictionaries.
    Bar,
    Arithmetic,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) callee: Expr,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) is_new: bool,
    pub(crate) is_awaited: bool,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum Argument {
    Plain(Expr),
    Named(Name, Expr),
    Spread(Expr),
    Keywords(Expr),
}

#[derive(Debug)]
pub(crate) enum Property {
    Named(Name, Expr),
    Computed(Expr, Expr),
    Spread(Expr),
}

#[derive(Debug)]
pub(crate) enum Pattern {
    Ignore,
    Variable(VariableId),
    Member(Expr, Name),
    Index(Expr, Expr),
    List(Vec<Pattern>, Option<Box<Pattern>>),
    Record(Vec<(Name, Pattern)>, Option<Box<Pattern>>),
    /// Several return values. A single value goes to the first.
    Results(Vec<Pattern>),
    Default(Box<Pattern>, Expr),
}

#[derive(Debug)]
pub(crate) struct Loop {
    pub(crate) pattern: Pattern,
    /// None for a loop that runs until it breaks.
    pub(crate) source: Option<Expr>,
    pub(crate) over: Over,
    pub(crate) body: Expr,
    pub(crate) frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Over {
    /// A list's items, a dictionary's keys, a map's pairs.
    Items,
    Keys,
    Values,
    Pairs,
}

#[derive(Debug)]
pub(crate) struct Try {
    pub(crate) body: Expr,
    pub(crate) handlers: Vec<Handler>,
    /// Runs after a body that did not throw, out of the handlers' reach.
    pub(crate) otherwise: Expr,
    pub(crate) finally: Expr,
}

#[derive(Debug)]
pub(crate) struct Handler {
    pub(crate) catches: Catches,
    pub(crate) pattern: Pattern,
    pub(crate) body: Expr,
}

#[derive(Debug)]
pub(crate) enum Catches {
    Everything,
    Classes(Vec<Name>),
    /// It tests the error and throws some of them on.
    Some,
}

impl Expr {
    pub(crate) fn text(text: &str) -> Self {
        Self::Str(name(text))
    }

    pub(crate) fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub(crate) fn returned(self) -> Self {
        Self::Return(Box::new(self))
    }

    pub(crate) fn binary(self, operator: Operator, right: Self, span: Span) -> Self {
        Self::Binary(operator, Box::new(self), Box::new(right), span)
    }

    pub(crate) fn index(self, key: Self, span: Span) -> Self {
        Self::Index(Box::new(self), Box::new(key), span)
    }

    pub(crate) fn call(self, arguments: Vec<Argument>, span: Span) -> Self {
        Self::Call(Box::new(Call {
            callee: self,
            arguments,
            is_new: false,
            is_awaited: false,
            span,
        }))
    }

    pub(crate) fn awaited(mut self) -> Self {
        if let Self::Call(call) = &mut self {
            call.is_awaited = true;
        }
        self
    }

    pub(crate) fn typed(self, annotation: Option<Self>) -> Self {
        match annotation {
            Some(annotation) => Self::Typed(Box::new(self), Box::new(annotation)),
            None => self,
        }
    }

    pub(crate) fn choose(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::If(vec![(condition, then)], Box::new(otherwise))
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().map(Argument::Plain).collect())
    }

    /// Joins conditions as a balanced tree, so that a long list does not nest deeply.
    pub(crate) fn any(mut conditions: Vec<Self>, span: Span) -> Self {
        if conditions.len() < 2 {
            return conditions.pop().unwrap_or(Self::Bool(false));
        }
        let right = conditions.split_off(conditions.len() / 2);
        Self::any(conditions, span).binary(Operator::Or, Self::any(right, span), span)
    }
}

impl Pattern {
    pub(crate) fn assign(self, value: Expr) -> Expr {
        Expr::Assign(Box::new(self), Box::new(value))
    }
}
