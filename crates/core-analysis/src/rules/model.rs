//! The rows that describe libraries. `docs/rule-files.md` documents each field.

use std::collections::BTreeMap;

use mcpgate_model::{Capability, EntryKind, Flaw};
use serde::Deserialize;

use crate::ir::{Name, name};

/// `[[sink]]`: a call that uses a capability.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sink {
    pub(crate) names: Vec<String>,
    pub(crate) capability: Option<Capability>,
    /// The flaw that a parameter in one of `args` causes.
    pub(crate) flaw: Option<Flaw>,
    #[serde(default)]
    pub(crate) args: Vec<Selector>,
    /// Options that make a shell read an argument list.
    #[serde(default)]
    pub(crate) shell: Vec<Selector>,
    /// What is written to the program's standard input.
    #[serde(default)]
    pub(crate) input: Vec<Selector>,
    /// The program that gets `args`, when the call implies it.
    pub(crate) program: Option<String>,
    /// Options with which the source means to confine the code, and that do not.
    #[serde(default)]
    pub(crate) limits: Vec<Selector>,
    /// A file mode, which may turn reading into writing.
    #[serde(default)]
    pub(crate) mode: Vec<Selector>,
    /// The call is harmless when an argument's name holds one of these.
    #[serde(default)]
    pub(crate) unless: Vec<String>,
    /// For names too common to trust: the text or the parameter must hold one of these words.
    #[serde(default)]
    pub(crate) words: Vec<String>,
    /// The library puts the text into a larger query, so it is never a whole statement.
    #[serde(default)]
    pub(crate) clause: bool,
    /// The driver refuses a second statement.
    #[serde(default)]
    pub(crate) single: bool,
    /// The driver runs every statement of a text that comes with no values.
    #[serde(default)]
    pub(crate) scripts: bool,
    /// The path is a URL, which reads a file unless its scheme is checked.
    #[serde(default)]
    pub(crate) schemes: bool,
    /// `args` go to the input of the program that an earlier call in the chain has started.
    #[serde(default)]
    pub(crate) feeds: bool,
    /// `args` are one line, which is split at spaces and given to no shell.
    #[serde(default)]
    pub(crate) splits: bool,
    /// More arguments in one line, which is split at the spaces outside double quotes.
    #[serde(default)]
    pub(crate) line: Vec<Selector>,
    /// For a method of several types: the mark that input has when it is of this row's type.
    pub(crate) of: Option<Mark>,
    pub(crate) returns: Option<String>,
}

impl Sink {
    /// Whether its flaw says all there is to say of the text that it is given.
    pub(crate) fn reads_whole_text(&self) -> bool {
        matches!(self.flaw, Some(Flaw::Shell | Flaw::Code | Flaw::Sql))
    }
}

impl Call {
    /// Whether it packs a text for a request.
    pub(crate) fn encodes(&self) -> bool {
        self.does == Does::Serialise || self.does == Does::Keep && self.excludes.contains('?')
    }
}

impl Does {
    pub(crate) fn changes_text(self) -> bool {
        use Does::*;
        matches!(
            self,
            Keep | Stringify
                | Trim
                | Lower
                | Upper
                | Part
                | JoinPath
                | Replace
                | ReplaceFirst
                | ReplacePattern
                | Split
        )
    }
}

/// `[[call]]`: what a call, or with `attribute` a read, does with its operands.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub(crate) names: Vec<String>,
    pub(crate) does: Does,
    /// The operands. By default a value's method gets the value, then its arguments.
    #[serde(default)]
    pub(crate) args: Vec<Selector>,
    #[serde(default)]
    pub(crate) attribute: bool,
    /// An attribute is this one only on input that has this mark.
    pub(crate) of: Option<Mark>,
    #[serde(default)]
    pub(crate) clears: Vec<Flaw>,
    #[serde(default)]
    pub(crate) doubts: Vec<Flaw>,
    /// Characters that the result cannot hold.
    #[serde(default)]
    pub(crate) excludes: String,
    /// An argument that lists exceptions to `excludes`. Without it, `text` does.
    #[serde(default)]
    pub(crate) except: Vec<Selector>,
    #[serde(default)]
    pub(crate) marks: Vec<Mark>,
    /// A test's assurance holds when it is false.
    #[serde(default)]
    pub(crate) negated: bool,
    /// A test gives an index, which is -1 for false.
    #[serde(default)]
    pub(crate) index: bool,
    /// A constant, the quote put around the result, or the class of the error that is thrown. Its
    /// base classes follow it, each after a `|`.
    pub(crate) text: Option<String>,
    /// The fields of an `object` that get the operands.
    #[serde(default)]
    pub(crate) fields: Vec<String>,
    /// The fields that an `object` starts with, each with the call that makes its value.
    #[serde(default)]
    pub(crate) holds: BTreeMap<String, String>,
    pub(crate) returns: Option<String>,
}

/// The kinds of reasoning that a `[[call]]` can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Does {
    // Text.
    Same,
    Keep,
    Stringify,
    Part,
    /// Parses JSON.
    Json,
    Trim,
    Lower,
    Upper,
    Concat,
    JoinPath,
    JoinUrl,
    FormatBraces,
    FormatPercent,
    Replace,
    ReplaceFirst,
    ReplacePattern,
    Split,
    Join,
    JoinEither,
    Regex,
    Serialise,
    Constant,
    Number,
    Nothing,
    // Checks.
    /// Whether the operand counts as true.
    Truth,
    StartsWith,
    EndsWith,
    Contains,
    ContainsAny,
    IndexOf,
    Equals,
    Within,
    RequireWithin,
    Search,
    /// A search that says only whether there is a match.
    Finds,
    MatchStart,
    MatchWhole,
    /// Says only whether all of the text matches.
    Fits,
    Test,
    Empty,
    Require,
    /// Throws unless the operand is true.
    Assert,
    Accept,
    Convert,
    Subset,
    Disjoint,
    TypeOf,
    InstanceOf,
    // Collections.
    List,
    /// A list of the operands.
    Items,
    /// A table of the operands: pairs, or keys and values in turn.
    Entries,
    /// An instance of a library's class, whose fields a sink or a registration reads.
    Object,
    Record,
    Table,
    /// A record whose missing entries a function makes.
    Defaults,
    Merge,
    /// A copy of an object, with the fields that are given by name.
    Amend,
    Push,
    Prepend,
    /// Adds the second operand to a list, at the index that the third gives.
    Insert,
    Extend,
    /// Adds a list to a builder, or lets a function add to it.
    Fill,
    Append,
    Get,
    Set,
    Element,
    Keys,
    Values,
    Pairs,
    Enumerate,
    Zip,
    Map,
    FlatMap,
    Filter,
    /// Filters a list, or a value that may be absent.
    Retain,
    Find,
    Difference,
    Intersection,
    Some,
    Every,
    Reduce,
    Define,
    Getters,
    Inherit,
    AsModule,
    // Functions and control.
    /// Gives a bundled module's top-level code, which runs at its first call.
    ModuleBody,
    Invoke,
    CallWith,
    Apply,
    Bind,
    Partial,
    Wraps,
    Then,
    Transform,
    Recover,
    Promise,
    /// Calls the first operand some time, with a list of arguments and a record of named ones.
    Spawn,
    /// An empty list with no positions, of the class in `text`.
    Queue,
    /// The two ends of one such queue.
    Channel,
    /// Gives an emitter a listener for an event.
    Listen,
    Emit,
    Unwrap,
    UnwrapOr,
    Present,
    Failure,
    Exit,
    Import,
    // Input and settings.
    Parse,
    SafeParse,
    DecodeInto,
    Argument,
    Variable,
    Environment,
    Settings,
    Enum,
    VetsAddresses,
}

/// What is known of a result besides its characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mark {
    /// Its dot segments are collapsed.
    Normal,
    /// It is an absolute path.
    Absolute,
    /// In this join, an absolute operand replaces what precedes it.
    Resets,
    /// It is a path, compared by components.
    Components,
    /// It is the way from a base folder to the path.
    FromBase,
    /// It is one or all of the path's parent folders.
    Ancestor,
    /// It is the text that the path shares with a base, by characters.
    SharedText,
    /// It is a URL's host.
    Host,
    /// It is what a host resolves to.
    Address,
    /// Its percent escapes are decoded.
    Decoded,
    /// It is what Base64 or the like stood for, so no earlier check holds.
    Unpacked,
    /// Its single quotes have a backslash before them.
    Backslashed,
    /// It is split into words.
    Words,
    /// It is quoted as one shell word.
    ShellWord,
    /// It is not an absolute path.
    Relative,
    /// It is not a private address.
    Public,
    /// It comes from a function with no model, and may be that function's verdict on the input.
    Verdict,
    /// It is each item or character in turn.
    Item,
    /// It was parsed as the type that it is given next.
    Parsed,
    /// It is an address, which may have any text after a `%`.
    Scoped,
    /// It is a URL's scheme.
    Scheme,
    /// It is inside an object of a library's class.
    Object,
    /// It is a library's URL, and no string.
    Url,
    /// It is a string again, and no path or URL.
    Plain,
}

/// `[[registration]]`: a call that hands a handler to an SDK.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Registration {
    pub(crate) names: Vec<String>,
    pub(crate) kind: EntryKind,
    #[serde(default)]
    pub(crate) role: Role,
    /// What the handler gets in each parameter.
    #[serde(default)]
    pub(crate) inputs: Vec<Input>,
    /// Where the handler is, when it is not the last function among the arguments.
    #[serde(default)]
    pub(crate) handler: Vec<Selector>,
    /// The first argument must be named by, or equal to, one of these.
    #[serde(default)]
    pub(crate) when: Vec<String>,
    /// The handler is this method of a class that extends one of `names`.
    pub(crate) method: Option<String>,
    /// The row applies only in a project whose source holds one of these, and does not set it to false.
    #[serde(default)]
    pub(crate) needs: Vec<String>,
    /// After the handler, only keywords say what the entry point is.
    #[serde(default)]
    pub(crate) by_keyword: bool,
    /// The SDK does not check arguments against the schema.
    #[serde(default)]
    pub(crate) unchecked: bool,
    /// The earlier calls of a builder's chain give arguments too.
    #[serde(default)]
    pub(crate) chained: bool,
    /// A name that is taken from the method is put in snake case, without its `Async`.
    #[serde(default)]
    pub(crate) snake_case: bool,
    /// A parameter whose type is not one of data gets a service.
    #[serde(default)]
    pub(crate) injects: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// Defines one entry point.
    #[default]
    Define,
    /// Each argument defines one.
    DefineEach,
    /// Returns the declarations.
    List,
    /// Serves every entry point of its kind.
    Dispatch,
    /// Adds another server's entry points under a prefix.
    Mount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Input {
    Context,
    Name,
    Uri,
    /// All the arguments, as one value of the parameter's type.
    Arguments,
    /// The protocol's request, or its `params`.
    Request,
    /// Every parameter is the argument of the same name.
    Signature,
    /// Whichever parameter has a type that `[schema]` lists under `arguments`.
    Extractor,
    /// The handlers are the methods of the struct that is registered, and get that struct.
    Receiver,
    /// A whole message, for a server that uses no SDK.
    Message,
}

/// `[schema]`: what the last word of a name means in a schema or a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Meaning {
    String,
    Number,
    Boolean,
    Choice,
    Token,
    Pattern,
    Description,
    /// Says nothing but what its options do.
    Options,
    Object,
    /// Any keys, with values of the type that is given last.
    Table,
    Array,
    Union,
    Wrapper,
    Arguments,
    Context,
    Optional,
    Refinement,
    Validator,
    Property,
    /// Takes a table of the properties of an object.
    Properties,
    NumberProperty,
    ReadOnly,
    OpenWorld,
    Schema,
}

/// `[[program]]`: how a program reads its command line.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Program {
    pub(crate) names: Vec<String>,
    /// Options whose value is a shell line.
    pub(crate) shell: Vec<String>,
    /// Options whose value is code.
    pub(crate) code: Vec<String>,
    /// Options whose value is a query.
    pub(crate) query: Vec<String>,
    /// How the names of its scripts end.
    pub(crate) scripts: Vec<String>,
    /// Options that take no value, so that what follows may be another option.
    pub(crate) switches: Vec<String>,
    /// Words after which it joins the rest into a line for another shell. `*` is its first operand.
    pub(crate) joins_after: Vec<String>,
    /// It runs the rest of its arguments as a command.
    pub(crate) wraps: bool,
    /// None of its options writes a file or runs a program.
    pub(crate) harmless: bool,
}

/// `[[bundled]]`: recognises a library that a bundler copied in, by the members of its objects.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bundled {
    pub(crate) has: Vec<String>,
    /// These methods are read from the models and not from the copy.
    pub(crate) methods: Vec<String>,
}

/// Picks arguments: `0`, `1..`, `self` or a keyword, then fields, as in `1.shell`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Selector {
    pub(crate) start: Start,
    pub(crate) fields: Vec<Name>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    Receiver,
    Position(usize),
    From(usize),
    Keyword(Name),
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if let Some(Ok(first)) = text.strip_suffix("..").map(str::parse) {
            return Ok(Self { start: Start::From(first), fields: Vec::new() });
        }
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !text.split('.').all(is_word) {
            return Err(format!("`{text}` is not like `0`, `1..`, `self`, `url` or `1.shell`"));
        }
        let mut words = text.split('.');
        let start = match words.next().unwrap_or_default() {
            "self" => Start::Receiver,
            word => word.parse().map_or_else(|_| Start::Keyword(name(word)), Start::Position),
        };
        Ok(Self { start, fields: words.map(name).collect() })
    }
}
