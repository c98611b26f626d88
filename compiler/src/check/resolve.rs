//! Binds every name to its declaration, also in code that is never expanded.

use std::collections::{HashMap, HashSet};

use stencilc_grammar::ast::{
    Brackets, Declaration, DeclarationKind, Expr, ExprKind, Function, Loop, Name, Range, Statement, Subscript,
};

use super::builtin::Builtin;
use super::defines::Defines;
use super::names::{Binding, Names};
use super::spelling::{did_you_mean, foreign_name_hint};
use super::{MAX_ERRORS, counted, with_stack};
use crate::diagnostic::{Diagnostic, Span};
use crate::region::Axis;

pub fn resolve<'a>(declarations: &'a [Declaration<'a>], defines: &'a Defines<'a>) -> (Names<'a>, Vec<Diagnostic>) {
    let mut resolver = Resolver::default();
    resolver.names.bindings = vec![Binding::Broken; defines.end];
    resolver.names.used = vec![false; defines.end];
    let builtins = Builtin::ALL.map(|(name, builtin)| (name, Binding::Builtin(builtin)));
    for (name, binding) in builtins.into_iter().chain([("t", Binding::Time), ("pi", Binding::Pi)]) {
        resolver.scope.insert(name, Entry { binding, declared: None });
    }
    for name in declarations.iter().flat_map(|declaration| declared_names(&declaration.kind)) {
        resolver.names.declared.entry(name.text).or_insert(name.span);
    }
    for declaration in declarations {
        if let DeclarationKind::Grid(axes) = &declaration.kind {
            resolver.axes.extend(axes.iter().map(|(name, _)| name.text));
        }
    }
    declarations.iter().for_each(|declaration| resolver.declaration(declaration, defines));
    (resolver.names, resolver.errors)
}

fn declared_names<'a>(kind: &DeclarationKind<'a>) -> Vec<Name<'a>> {
    match kind {
        DeclarationKind::Grid(axes) => axes.iter().map(|(name, _)| *name).collect(),
        DeclarationKind::Const(name, _) | DeclarationKind::Points(name, _) => vec![*name],
        DeclarationKind::Function(function) => vec![function.name],
        DeclarationKind::Field(field) => vec![field.name],
        DeclarationKind::Step(statements) => (statements.iter())
            .filter_map(|statement| match statement {
                Statement::Let(name, _) | Statement::Record { name, .. } => Some(*name),
                Statement::Assign(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[derive(Clone, Copy)]
struct Entry {
    binding: Binding,
    /// `None` for what is built in.
    declared: Option<Span>,
}

#[derive(Default)]
struct Resolver<'a> {
    names: Names<'a>,
    errors: Vec<Diagnostic>,
    scope: HashMap<&'a str, Entry>,
    /// The names of the grid's axes, known from the start for the sake of hints.
    axes: Vec<&'a str>,
    /// `nx` and its like, which are written nowhere in the source.
    sizes: Vec<(String, Entry)>,
    /// The locals in scope, each with what it hides.
    locals: Vec<(&'a str, Option<Entry>)>,
    /// Unknown names are reported once each.
    unknown: HashSet<&'a str>,
    function: Option<&'a str>,
    in_subscript: bool,
    field_count: u32,
    record_count: u32,
}

fn next(count: &mut u32) -> u32 {
    *count += 1;
    *count - 1
}

impl<'a> Resolver<'a> {
    fn declaration(&mut self, declaration: &'a Declaration<'a>, defines: &'a Defines<'a>) {
        match &declaration.kind {
            DeclarationKind::Precision(_) => {}
            DeclarationKind::Steps(value) | DeclarationKind::Until(value) => self.expression(value),
            DeclarationKind::Grid(axes) => {
                for (&axis, (name, size)) in Axis::innermost(axes.len()).iter().zip(axes) {
                    self.expression(size);
                    self.axis(*name, axis);
                }
            }
            DeclarationKind::Const(name, value) => {
                self.expression(value);
                defines.value(name.text).into_iter().for_each(|value| self.expression(value));
                self.declare_value(*name, Binding::Const, "const");
            }
            DeclarationKind::Function(function) => self.function(function),
            DeclarationKind::Field(field) => {
                field.axes.iter().for_each(|axis| self.value(*axis));
                field.start.iter().for_each(|start| self.expression(start));
                let binding = Binding::Field(next(&mut self.field_count));
                self.declare(field.name, binding, Some("field"));
            }
            DeclarationKind::Boundary(boundary) => {
                // A rule for a field is no use of it.
                for &name in boundary.fields.iter().chain(&boundary.axes) {
                    self.names.bindings[name.span.start] = self.look_up(name).binding;
                }
                boundary.argument.iter().for_each(|argument| self.expression(argument));
            }
            DeclarationKind::Points(name, positions) => {
                self.expression(positions);
                self.declare(*name, Binding::Points(self.names.point_sets.len() as u32), Some("point set"));
                self.names.point_sets.push(*name);
            }
            DeclarationKind::Step(statements) => statements.iter().for_each(|statement| self.statement(statement)),
        }
    }

    fn statement(&mut self, statement: &'a Statement<'a>) {
        match statement {
            Statement::Assign(assignment) => {
                let (name, known) = (assignment.target, self.errors.len());
                self.bind(name);
                if let Some(error) = self.errors.get_mut(known) {
                    let advice = || format!("declare `field {name}` before the step, or write `let {name} = ...`");
                    error.help.get_or_insert_with(advice);
                }
                assignment.place.iter().for_each(|brackets| self.brackets(brackets));
                self.expression(&assignment.value);
            }
            Statement::Let(name, value) => {
                self.expression(value);
                self.declare_value(*name, Binding::Let, "`let`");
            }
            Statement::Record { name, value, every } => {
                self.expression(value);
                every.iter().for_each(|every| self.expression(every));
                let binding = Binding::Record(next(&mut self.record_count));
                self.declare(*name, binding, None);
            }
        }
    }

    fn axis(&mut self, name: Name<'a>, axis: Axis) {
        let size = format!("n{name}");
        let taken = self.find(&size).and_then(|entry| entry.declared);
        let is_repeated = self.find(name.text).is_some_and(|entry| matches!(entry.binding, Binding::Axis(_)));
        if taken.is_some() && !is_repeated {
            self.error(|_| {
                Diagnostic::error(name.span, format!("`{size}` is declared twice"))
                    .label(format!("this axis declares `{size}`, its size"))
                    .related(taken, "first declared here")
                    .help("rename one of them")
            });
        }
        self.declare(name, Binding::Axis(axis), None);
        self.sizes.push((size, Entry { binding: Binding::Size(axis), declared: Some(name.span) }));
    }

    fn function(&mut self, function: &'a Function<'a>) {
        for &parameter in &function.parameters {
            if let Some(Entry { binding: Binding::Local(_), declared }) = self.find(parameter.text) {
                self.error(|_| declared_twice(parameter).related(declared, "first declared here"));
            }
            self.push_local(parameter);
            self.names.watched.push(("parameter", parameter));
        }
        self.function = Some(function.name.text);
        self.expression(&function.body);
        self.function = None;
        function.parameters.iter().for_each(|_| self.pop_local());
        self.declare(function.name, Binding::Function(self.names.functions.len() as u32), Some("function"));
        self.names.functions.push(function);
    }

    fn declare_value(&mut self, name: Name<'a>, binding: fn(u32) -> Binding, kind: &'static str) {
        self.declare(name, binding(self.names.value_count as u32), Some(kind));
        self.names.value_count += 1;
    }

    fn declare(&mut self, name: Name<'a>, binding: Binding, watched_as: Option<&'static str>) {
        self.names.bindings[name.span.start] = binding;
        self.names.watched.extend(watched_as.map(|kind| (kind, name)));
        let mut entry = Entry { binding, declared: Some(name.span) };
        match self.find(name.text) {
            None | Some(Entry { binding: Binding::Builtin(_) | Binding::Pi, .. }) => {}
            Some(first) => {
                self.error(|_| match first.binding {
                    Binding::Time => Diagnostic::error(name.span, "`t` is taken: it is the number of the step")
                        .label("choose another name"),
                    Binding::Size(_) => declared_twice(name).related(first.declared, "as the size of this axis"),
                    _ => declared_twice(name).related(first.declared, "first declared here"),
                });
                // Nobody knows which of the two a later use means.
                entry = Entry { binding: Binding::Broken, ..first };
            }
        }
        self.scope.insert(name.text, entry);
    }

    fn push_local(&mut self, name: Name<'a>) {
        let entry = Entry { binding: Binding::Local(self.locals.len() as u32), declared: Some(name.span) };
        self.locals.push((name.text, self.scope.insert(name.text, entry)));
    }

    fn pop_local(&mut self) {
        match self.locals.pop() {
            Some((name, Some(hidden))) => drop(self.scope.insert(name, hidden)),
            Some((name, None)) => drop(self.scope.remove(name)),
            None => {}
        }
    }

    fn expression(&mut self, expr: &'a Expr<'a>) {
        with_stack(|| match &expr.kind {
            ExprKind::Number(_) => {}
            ExprKind::Name(name) => self.value(*name),
            ExprKind::Unary(_, operand) => self.expression(operand),
            ExprKind::Chain(first, rest) => {
                self.expression(first);
                rest.iter().for_each(|(_, operand)| self.expression(operand));
            }
            ExprKind::If(arms, otherwise) => {
                arms.iter().flat_map(|(condition, value)| [condition, value]).for_each(|part| self.expression(part));
                self.expression(otherwise);
            }
            ExprKind::Call(name, arguments) => {
                self.callee(*name, arguments.len(), expr.span);
                arguments.iter().for_each(|argument| self.expression(argument));
            }
            ExprKind::Series(name, each) => {
                let binding = self.bind(*name);
                if !matches!(binding, Binding::Builtin(Builtin::Sum) | Binding::Broken) {
                    self.refuse(*name, |names| {
                        names.wrong_kind(*name, binding, "the built-in `sum`").help("only `sum` takes a `for`")
                    });
                }
                self.each(each);
            }
            ExprKind::List(items) => items.iter().for_each(|item| self.expression(item)),
            ExprKind::Comprehension(each) => self.each(each),
            ExprKind::Index(base, all) => {
                self.expression(base);
                all.iter().for_each(|brackets| self.brackets(brackets));
            }
        })
    }

    fn each(&mut self, each: &'a Loop<'a>) {
        self.range(&each.range);
        self.push_local(each.variable);
        self.expression(&each.body);
        self.pop_local();
    }

    fn range(&mut self, range: &'a Range<'a>) {
        self.expression(&range.start);
        self.expression(&range.end);
    }

    fn brackets(&mut self, brackets: &'a Brackets<'a>) {
        let outer = std::mem::replace(&mut self.in_subscript, true);
        for subscript in &brackets.subscripts {
            match subscript {
                Subscript::Plain(expr) => self.expression(expr),
                Subscript::Fixed(axis, coordinate) => {
                    self.value(*axis);
                    self.expression(coordinate);
                }
                Subscript::Range(axis, range) => {
                    self.value(*axis);
                    self.range(range);
                }
                Subscript::Points(set) => {
                    self.in_subscript = false;
                    self.value(*set);
                }
            }
        }
        self.in_subscript = outer;
    }

    fn value(&mut self, name: Name<'a>) {
        if let binding @ (Binding::Function(_) | Binding::Builtin(_)) = self.bind(name) {
            self.refuse(name, |names| {
                names.wrong_kind(name, binding, "a value").help(format!("call it: `{name}(...)`"))
            });
        }
    }

    fn callee(&mut self, name: Name<'a>, given: usize, call: Span) {
        let binding = self.bind(name);
        let (least, most) = match binding {
            Binding::Broken => return,
            Binding::Builtin(builtin) => builtin.arity(),
            Binding::Function(index) => {
                let count = self.names.functions[index as usize].parameters.len();
                (count, count)
            }
            _ => {
                let help = match binding {
                    _ if Builtin::ALL.iter().any(|(builtin, _)| *builtin == name.text) => {
                        format!("this name hides the built-in `{name}`: rename it")
                    }
                    Binding::Field(_) | Binding::Let(_) | Binding::Local(_) => {
                        format!("a neighbour is read with square brackets, as in `{name}[x+1]`")
                    }
                    _ => "a product needs `*`, and an index square brackets".into(),
                };
                return self.refuse(name, |names| names.wrong_kind(name, binding, "a function").help(help));
            }
        };
        if !(least..=most).contains(&given) {
            let range = if least == most { String::new() } else { format!("{least} or ") };
            let takes = range + &counted(most, "argument", "arguments");
            let declared = self.find(name.text).and_then(|entry| entry.declared);
            self.refuse(name, |_| {
                Diagnostic::error(call, format!("`{name}` takes {takes}, not {given}"))
                    .label(format!("expected {takes}"))
                    .related(declared, "declared here")
                    .maybe_help(if let Binding::Builtin(builtin) = binding { builtin.usage() } else { None })
            });
        }
    }

    fn find(&self, name: &str) -> Option<Entry> {
        let size = || self.sizes.iter().find(|(size, _)| size == name).map(|(_, entry)| *entry);
        self.scope.get(name).copied().or_else(size)
    }

    /// Notes a use of the name.
    fn bind(&mut self, name: Name<'a>) -> Binding {
        let Entry { binding, declared } = self.look_up(name);
        if let Some(declared) = declared {
            self.names.used[declared.start] = true;
        }
        self.names.bindings[name.span.start] = binding;
        binding
    }

    fn look_up(&mut self, name: Name<'a>) -> Entry {
        self.find(name.text).unwrap_or_else(|| {
            if self.errors.len() < MAX_ERRORS && self.unknown.insert(name.text) {
                self.errors.push(self.not_found(name));
            }
            Entry { binding: Binding::Broken, declared: None }
        })
    }

    fn not_found(&self, name: Name<'a>) -> Diagnostic {
        if self.function == Some(name.text) {
            return Diagnostic::error(name.span, format!("`{name}` calls itself, but there is no recursion"))
                .label("recursive")
                .help("a function is written out where it is called; to repeat, use `sum(e for i in a..b)`");
        }
        if let Some(&declared) = self.names.declared.get(name.text) {
            return Diagnostic::error(name.span, format!("`{name}` is used before it is declared"))
                .label("used here")
                .related(declared, "declared here")
                .help("a name can be used from the end of its declaration on");
        }
        let is_early_size =
            self.sizes.is_empty() && name.text.strip_prefix('n').is_some_and(|axis| self.axes.contains(&axis));
        let axes: Vec<_> = self.axes.iter().filter(|_| self.in_subscript).map(|axis| format!("`{axis}`")).collect();
        let candidates = self.scope.keys().copied().chain(self.sizes.iter().map(|(size, _)| size.as_str()));
        let help = (foreign_name_hint(name.text).map(String::from))
            .or_else(|| is_early_size.then(|| "the size of an axis can be used only after the `grid`".into()))
            .or_else(|| did_you_mean(name.text, candidates))
            .or_else(|| (!axes.is_empty()).then(|| format!("the grid's axes are {}", axes.join(", "))));
        Diagnostic::error(name.span, format!("unknown name `{name}`")).label("not declared").maybe_help(help)
    }

    /// Reports a wrong use of a name, and keeps it from being evaluated.
    fn refuse(&mut self, name: Name<'a>, error: impl FnOnce(&Names<'a>) -> Diagnostic) {
        self.error(error);
        self.names.bindings[name.span.start] = Binding::Broken;
    }

    fn error(&mut self, error: impl FnOnce(&Names<'a>) -> Diagnostic) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(error(&self.names));
        }
    }
}

fn declared_twice(name: Name<'_>) -> Diagnostic {
    Diagnostic::error(name.span, format!("`{name}` is declared twice"))
        .label("declared again")
        .help("rename one of them")
}
