//! Lowers the outline of a class, and functions.

use super::names::wire_name;
use super::outline::{Annotation, Delegation, Field, Method, Parameter, Type};
use super::{Front, Stage, Then};
use crate::front::builder::{Declare, Lower};
use crate::front::syntax::Node;
use crate::ir::{
    self, Argument, CONSTRUCTOR, Class, EXTENSIONS, Expr, FIELD_INITIALISER, Function, FunctionId,
    Name, ParameterKind, Pattern, Role, Span, Use, name,
};
use crate::language::Language;

/// A package, and the way from it to a class. The way is empty for the top of a file.
pub(super) type Home<'h> = (Name, &'h [Name]);
type Members = Vec<(Name, Expr)>;

fn closure(id: FunctionId) -> Expr {
    Expr::Closure(id, Vec::new())
}

impl<'t> Front<'_, 't> {
    /// A class inside a function has no home: it is defined when that function runs.
    pub(super) fn class(&mut self, outline: &Type<'t>, home: Option<Home>) -> Expr {
        self.nested(Span::default(), Expr::Unknown, |this| {
            let bases = outline.bases.iter().map(|base| this.class_of(*base)).collect();
            let mut class =
                Class { name: outline.name, sort: outline.sort, bases, ..Class::default() };
            class.members = this.members(outline, home);
            class.members.extend(this.constructors(outline));
            class.fields = this.declared_fields(outline);
            this.builder.class(class)
        })
    }

    pub(super) fn members(&mut self, outline: &Type<'t>, home: Option<Home>) -> Members {
        let mut members = self.constants(outline);
        for (at, field) in outline.fields.iter().enumerate().filter(|(_, it)| it.is_static) {
            let is_taken = outline.methods.iter().any(|method| method.name == field.name);
            let key = match field.name {
                own if own.is_empty() || is_taken => self.own_key(&format!("block {at}")),
                own => own,
            };
            members.push((key, self.lazy(|this| this.initial(field))));
            self.plan_member(Stage::Initialise, home, key, Then::Nothing);
        }
        for method in &outline.methods {
            self.method(outline.name, method, home, &mut members);
        }
        for nested in &outline.nested {
            self.nested_class(nested, home, &mut members);
        }
        members
    }

    fn plan_member(&mut self, stage: Stage, home: Option<Home>, key: Name, then: Then) {
        if let Some((package, way)) = home {
            self.plan(stage, package, [way, &[key]].concat(), then);
        }
    }

    fn nested_class(&mut self, outline: &Type<'t>, home: Option<Home>, members: &mut Members) {
        let key = self.own_key(&format!("{} {}", outline.name, members.len()));
        let is_whole = !outline.is_partial || home.is_some_and(|(_, way)| !way.is_empty());
        let then = if is_whole { Then::Nothing } else { Then::Unite(outline.name) };
        self.plan_member(Stage::Define, home, key, then);
        let way = home.map(|(package, way)| (package, [way, &[key]].concat()));
        let inner = way.as_ref().map(|(package, way)| (*package, &way[..]));
        members.push((key, self.lazy(|this| this.class(outline, inner))));
        let named = self.lazy(|this| {
            let class = match home {
                Some((package, [])) => this.builder.member(Expr::Package(package), key),
                _ => this.member_named(key, Use::Type),
            };
            if outline.is_singleton { class.call(Vec::new(), Span::default()) } else { class }
        });
        members.push((outline.name, named));
        if outline.is_singleton {
            self.plan_member(Stage::Initialise, home, outline.name, Then::Nothing);
        }
    }

    /// A constant of an enum that has nothing else is its name, so that it can be compared.
    fn constants(&mut self, outline: &Type<'t>) -> Members {
        let is_plain = outline.constants.iter().all(|(_, arguments)| arguments.is_none());
        let mut members = Vec::new();
        for &(own, arguments) in &outline.constants {
            let make = |this: &mut Self| {
                let (class, arguments) =
                    (this.member_named(outline.name, Use::Type), this.arguments(arguments));
                let label = vec![ir::Property::Named(name("name"), Expr::Str(own))];
                this.holding(Expr::Record(Some(Box::new(class)), label), |this, made| {
                    let constructor = this.builder.member(Expr::Variable(made), name(CONSTRUCTOR));
                    Expr::Block(vec![
                        constructor.call(arguments, Span::default()),
                        Expr::Variable(made),
                    ])
                })
            };
            members.push((own, if is_plain { Expr::Str(own) } else { self.lazy(make) }));
        }
        let all = |this: &mut Self| {
            Expr::list(outline.constants.iter().map(|(own, _)| this.member_named(*own, Use::Value)))
        };
        if !members.is_empty() && self.language.is_jvm() {
            let any = |this: &mut Self| all(this).index(Expr::Unknown, Span::default());
            members.push((name("valueOf"), closure(self.thunk(Role::Plain, any))));
            members.push((name("values"), closure(self.thunk(Role::Plain, all))));
            members.push((name("entries"), self.lazy(all)));
        }
        members
    }

    fn declared_fields(&mut self, outline: &Type<'t>) -> Vec<ir::Field> {
        let primary =
            outline.primary.iter().flatten().map(|it| (it.name, it.kind, &it.annotations));
        let mut own: Vec<_> = outline.fields.iter().filter(|it| !it.is_static).collect();
        // A generated constructor takes those that have no value yet.
        own.sort_by_key(|field| field.value.is_some());
        let all = primary.chain(own.into_iter().map(|it| (it.name, it.kind, &it.annotations)));
        let declare = |(own, kind, annotations): (Name, _, &Vec<Annotation<'t>>)| {
            let in_json = match self.language {
                Language::CSharp => name(&heck::AsLowerCamelCase(&*own).to_string()),
                _ => own,
            };
            let kind = |this: &mut Self| this.annotated(kind, annotations).unwrap_or_default();
            let (wire, annotation) =
                (wire_name(annotations).unwrap_or(in_json), self.thunk(Role::Plain, kind));
            ir::Field { name: own, wire, annotation, doc: None }
        };
        all.filter(|(own, ..)| !own.is_empty()).map(declare).collect()
    }

    fn initial(&mut self, field: &Field<'t>) -> Expr {
        match field.value {
            Some(value) => self.typed_value(value, field.kind),
            None => Expr::Unknown.typed(self.type_of(field.kind)),
        }
    }

    pub(super) fn typed_value(&mut self, value: Node<'t>, kind: Option<Node<'t>>) -> Expr {
        let outer = std::mem::replace(&mut self.expected, kind);
        let value = self.value(value);
        self.expected = outer;
        value.typed(self.type_of(kind))
    }

    fn set_own(&mut self, key: Name, value: Expr) -> Expr {
        Pattern::Member(self.this(None), key).assign(value)
    }

    fn initialisers(&mut self, outline: &Type<'t>) -> Vec<Expr> {
        // A method of the field's name would be found in its place.
        let is_hidden = |field: &Field| outline.methods.iter().any(|it| it.name == field.name);
        let own = outline
            .fields
            .iter()
            .filter(|it| !it.is_static && (it.value.is_some() || is_hidden(it)));
        let set = |field: &Field<'t>| match self.initial(field) {
            block if field.name.is_empty() => block,
            value => self.set_own(field.name, value),
        };
        own.map(set).collect()
    }

    fn constructors(&mut self, outline: &Type<'t>) -> Members {
        let (label, mut members, mut ids) = (Some(outline.name), Vec::new(), Vec::new());
        let base = (!outline.bases.is_empty()).then_some(Delegation::Base(outline.base_arguments));
        let parameters = outline.primary.clone().or(outline.base_arguments.map(|_| Vec::new()));
        if let Some(parameters) = parameters {
            let primary = Method { parameters, ..Method::default() };
            ids.push(self.function_of(&primary, label, |this| {
                let mut body = Vec::new();
                for parameter in &primary.parameters {
                    let value = this.builder.read(parameter.name);
                    body.push(this.set_own(parameter.name, value));
                }
                body.extend(base.map(|base| this.delegate(base, outline.name, primary.span)));
                body.extend(this.initialisers(outline));
                Expr::Block(body)
            }));
        } else if outline.fields.iter().any(|field| !field.is_static) {
            let set = |this: &mut Self| Expr::Block(this.initialisers(outline));
            members.push((
                name(FIELD_INITIALISER),
                closure(self.function_of(&Method::default(), label, set)),
            ));
        }
        for constructor in &outline.constructors {
            ids.push(self.function_of(constructor, label, |this| {
                let first = constructor.delegation.or(base);
                let first = first.map(|it| this.delegate(it, outline.name, constructor.span));
                Expr::Block(first.into_iter().chain([this.optional(constructor.body)]).collect())
            }));
        }
        for key in [name(CONSTRUCTOR), own_constructor(outline.name)] {
            members.extend(ids.iter().map(|id| (key, closure(*id))));
        }
        members
    }

    fn delegate(&mut self, delegation: Delegation<'t>, class: Name, span: Span) -> Expr {
        let (object, key, arguments) = match delegation {
            Delegation::Own(arguments) => (self.this(None), own_constructor(class), arguments),
            Delegation::Base(arguments) => {
                (Expr::Super(Box::new(self.this(None))), name(CONSTRUCTOR), arguments)
            }
        };
        self.builder.member(object, key).call(self.arguments(arguments), span)
    }

    fn method(
        &mut self,
        class: Name,
        method: &Method<'t>,
        home: Option<Home>,
        members: &mut Members,
    ) {
        // A generator writes the body, from the annotation.
        let generated = method.annotations.iter().find(|it| it.name.starts_with("Generated"));
        if method.body.is_none() && generated.is_none() {
            return;
        }
        let id = self.function_of(method, (!method.is_static).then_some(class), |this| {
            match (method.body, generated) {
                (None, Some(source)) => this.annotation(source, Vec::new()).returned(),
                (body, _) => this.body(body),
            }
        });
        let is_top = home.is_some_and(|(_, way)| way.is_empty());
        if method.is_extension {
            let declared = Expr::Declare(name(EXTENSIONS), method.name, Box::new(closure(id)));
            members.push((name("<statement>"), declared));
        }
        if !method.is_extension || self.language == Language::CSharp {
            members.push((method.name, closure(id)));
        }
        if method.is_static && method.name.eq_ignore_ascii_case("main") {
            let key = if is_top { self.own_key("main") } else { method.name };
            members.extend(is_top.then(|| (key, closure(id))));
            self.plan_member(Stage::Run, home, key, Then::Call);
        }
        if method.annotations.iter().any(|it| it.name != "Override") {
            let key = self.own_key(&format!("annotations {id}"));
            members.push((key, self.lazy(|this| this.decorated(closure(id), &method.annotations))));
            self.plan_member(Stage::Initialise, home, key, Then::Nothing);
        }
    }

    /// In C# the description is an annotation of its own, of which the others are told.
    pub(super) fn decorated(&mut self, function: Expr, annotations: &[Annotation<'t>]) -> Expr {
        let (described, others): (Vec<&Annotation>, Vec<_>) = annotations
            .iter()
            .partition(|it| it.name.trim_end_matches("Attribute") == "Description");
        others.into_iter().fold(function, |function, annotation| {
            let text = described.first().and_then(|it| it.arguments?.first()?.children().last());
            let text = text.map(|text| Argument::Named(name("description"), self.value(text)));
            let decorator = self.annotation(annotation, Vec::from_iter(text));
            Expr::Decorate(Box::new(decorator), Box::new(function), annotation.span)
        })
    }

    /// A block, or an expression that is returned.
    pub(super) fn body(&mut self, node: Option<Node<'t>>) -> Expr {
        match node {
            Some(block) if block.kind() == "block" => self.value(block),
            value => self.optional(value).returned(),
        }
    }

    pub(super) fn lambda(&mut self, method: &Method<'t>) -> Expr {
        closure(self.function_of(method, None, |this| this.body(method.body)))
    }

    /// `class` is given for a function that has a `this`.
    pub(super) fn function_of(
        &mut self,
        method: &Method<'t>,
        class: Option<Name>,
        body: impl FnOnce(&mut Self) -> Expr,
    ) -> FunctionId {
        let (receivers, cells) = (self.receivers.len(), self.cells.len());
        let exits = std::mem::take(&mut self.exits);
        let expected = std::mem::replace(&mut self.expected, method.returns);
        let id = self.function(|this| {
            let receiver = class.map(|class| this.receive(class, true));
            let receiver = receiver.map(|it| this.builder.variable(it, Declare::InFunction));
            let mut parameters: Vec<_> =
                method.parameters.iter().map(|it| this.parameter(it, method.name)).collect();
            parameters.extend(method.has_hidden.then(|| ir::Parameter {
                name: name(ir::HIDDEN),
                kind: ParameterKind::Keywords,
                pattern: this.builder.bind(name(ir::HIDDEN), Declare::InFunction),
                annotation: None,
            }));
            let returns = this.type_of(method.returns);
            let mut statements = this.take_types(&method.reified);
            statements.push(body(this));
            Function {
                name: method.name,
                span: method.span,
                role: if method.is_getter { Role::Getter } else { Role::Plain },
                this: receiver,
                returns,
                parameters,
                body: Expr::Block(statements),
                ..Function::default()
            }
        });
        self.receivers.truncate(receivers);
        self.cells.truncate(cells);
        (self.exits, self.expected) = (exits, expected);
        id
    }

    /// One with no name is the receiver of a Kotlin extension.
    fn parameter(&mut self, parameter: &Parameter<'t>, function: Name) -> ir::Parameter {
        let own =
            if parameter.name.is_empty() { self.receive(function, true) } else { parameter.name };
        self.cells.extend(parameter.is_out.then_some(own));
        let mut pattern = self.builder.bind(own, Declare::InFunction);
        if let Some(default) = parameter.default {
            pattern = Pattern::Default(Box::new(pattern), self.value(default));
        }
        ir::Parameter {
            name: wire_name(&parameter.annotations).unwrap_or(own),
            kind: if parameter.is_rest { ParameterKind::Rest } else { ParameterKind::Single },
            annotation: self
                .annotated(parameter.kind.filter(|_| !parameter.is_out), &parameter.annotations),
            pattern,
        }
    }

    /// `object::method`. Where the object is a class, the engine tells a static method from one of
    /// the first argument.
    pub(super) fn method_reference(
        &mut self,
        span: Span,
        callee: impl FnOnce(&mut Self) -> Expr,
    ) -> Expr {
        let all = name("<arguments>");
        let parameters = vec![Parameter { name: all, is_rest: true, ..Parameter::default() }];
        closure(self.function_of(&Method { span, parameters, ..Method::default() }, None, |this| {
            callee(this).call(vec![Argument::Spread(this.builder.read(all))], span).returned()
        }))
    }
}

/// The key under which a class's constructors are found from a subclass's instance too.
fn own_constructor(class: Name) -> Name {
    name(&format!("<new {class}>"))
}
