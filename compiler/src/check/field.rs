//! Fields: their axes, boundaries and start values.

use cranelift_entity::EntityRef;
use stencilc_grammar::ast::{self, Expr, Name};

use super::failure::{Failure, Outcome};
use super::names::Binding;
use super::outline::Outline;
use super::spelling::did_you_mean;
use super::value::{Type, Value};
use super::{Checker, Context};
use crate::diagnostic::Diagnostic;
use crate::program::{Boundary, Dimension, Field, FieldId, Formula, Graph, Leaf, Mode, Version};
use crate::region::{AXES, Axis};

impl Checker<'_> {
    pub(super) fn declare_field(&mut self, field: &ast::Field<'_>) {
        let dimensions = self.attempt(Context::Constant, |this| this.dimensions(&field.axes));
        self.versions.push(dimensions.is_some().then_some(Version::new(self.fields.len())));
        let zero = self.term(Value::Number(0.0));
        self.fields.push(Field {
            name: field.name.text.into(),
            dimensions: dimensions.unwrap_or_default(),
            is_table: !field.axes.is_empty(),
            start: Formula::extract(&self.terms.graph, zero.id),
            start_region: None,
            boundary: [Boundary::NONE; AXES],
        });
    }

    fn dimensions(&self, names: &[Name<'_>]) -> Outcome<Vec<Dimension>> {
        if names.is_empty() {
            return Ok(self.grid.axes.iter().copied().map(Dimension::Axis).collect());
        }
        let mut dimensions = Vec::new();
        for &name in names {
            let dimension = self.names.expect(name, "an axis, `t` or a point set", |binding| match binding {
                Binding::Axis(axis) => Some(Dimension::Axis(axis)),
                Binding::Time => Some(Dimension::Time),
                Binding::Points(set) => Some(Dimension::Points(set as usize)),
                _ => None,
            })?;
            let is_set = |dimension: &Dimension| matches!(dimension, Dimension::Points(_));
            if dimensions.contains(&dimension) {
                return Diagnostic::error(name.span, format!("the axis `{name}` is named twice"))
                    .label("named again")
                    .into();
            }
            if is_set(&dimension) && dimensions.iter().any(is_set) {
                return Diagnostic::error(name.span, "a field may be over only one point set")
                    .label("the second")
                    .into();
            }
            dimensions.push(dimension);
        }
        Ok(dimensions)
    }

    pub(super) fn field_named(&self, name: Name<'_>) -> Outcome<FieldId> {
        let pick = |binding| if let Binding::Field(field) = binding { Some(field as usize) } else { None };
        let field = self.names.expect(name, "a field", pick)?;
        self.versions[field].map(|_| field).ok_or(Failure::REPORTED)
    }

    pub(super) fn boundary(&mut self, rule: &ast::Boundary<'_>) {
        // Any mode in place of a wrong one keeps the reads that it should cover from being errors too.
        let mode = self.attempt(Context::Constant, |this| this.boundary_mode(rule)).unwrap_or(Mode::Nearest);
        for &name in &rule.fields {
            self.attempt(Context::Constant, |this| this.set_boundary(name, &rule.axes, mode));
        }
    }

    fn boundary_mode(&mut self, rule: &ast::Boundary<'_>) -> Outcome<Mode> {
        let name = rule.mode;
        let mode = match (name.text, &rule.argument) {
            ("constant", Some(value)) => {
                return Ok(Mode::Constant(self.evaluate_constant(value, "the value beyond the edge")?));
            }
            ("constant", None) => {
                let error = Diagnostic::error(name.span, "`constant` needs a value").label("no value");
                return error.help("write `constant(0)`").into();
            }
            ("periodic", _) => Mode::Periodic,
            ("nearest", _) => Mode::Nearest,
            ("reflect", _) => Mode::Reflect,
            ("mirror", _) => Mode::Mirror,
            (other, _) => {
                let help = match other {
                    "wrap" | "cyclic" => Some("write `periodic`".into()),
                    "edge" | "clamp" => Some("write `nearest`".into()),
                    "symmetric" => Some("write `reflect`".into()),
                    "neumann" => Some("no flux is `mirror` through the edge points, `reflect` half a cell out".into()),
                    "zero" | "fixed" | "dirichlet" => {
                        Some("write `constant(0)`; with no rule the edges stay fixed".into())
                    }
                    _ => did_you_mean(other, ["periodic", "nearest", "reflect", "mirror", "constant"]),
                };
                return Diagnostic::error(name.span, format!("unknown boundary mode `{name}`"))
                    .label("expected `periodic`, `nearest`, `reflect`, `mirror` or `constant(k)`")
                    .maybe_help(help)
                    .into();
            }
        };
        match &rule.argument {
            None => Ok(mode),
            Some(value) => {
                Diagnostic::error(value.span, format!("`{name}` takes no value")).label("remove this").into()
            }
        }
    }

    fn set_boundary(&mut self, name: Name<'_>, along: &[Name<'_>], mode: Mode) -> Outcome<()> {
        let field = self.field_named(name)?;
        let has = self.fields[field].axes();
        let mut named = [None; AXES];
        for &axis_name in along {
            let axis = self.named_axis(axis_name)?;
            self.name_once(&mut named, axis, axis_name.span)?;
            if !has[axis] {
                let message = format!("`{name}` is not over the axis `{axis_name}`");
                return Diagnostic::error(axis_name.span, message).label("it has no edge here").into();
            }
        }
        if has == [false; AXES] {
            let message = format!("`{name}` is over no axis of the grid");
            return Diagnostic::error(name.span, message).label("it has no edge").into();
        }
        for axis in Axis::all().filter(|&axis| if along.is_empty() { has[axis] } else { named[axis].is_some() }) {
            if let Some(first) = self.boundary_rules.insert((field, axis), name.span) {
                let message = format!("`{name}` has two boundary rules along `{}`", self.axis_name(axis));
                return Diagnostic::error(name.span, message)
                    .label("the second")
                    .related(first, "the first")
                    .help("a rule without `along` covers every axis: give each axis a rule of its own")
                    .into();
            }
            self.fields[field].boundary[axis] = Boundary::both(mode);
        }
        Ok(())
    }

    pub(super) fn start_value(&mut self, id: FieldId, field: &ast::Field<'_>) {
        let Some(expr) = field.start.as_ref().filter(|_| self.versions[id].is_some()) else { return };
        if let Some(start) = self.attempt(Context::Start, |this| this.start_formula(id, expr)) {
            self.fields[id].start = start;
        }
    }

    fn start_formula(&mut self, id: FieldId, expr: &Expr<'_>) -> Outcome<Formula> {
        let value = self.evaluate_as(Type::Number, expr)?;
        self.warn_if_lost(value, expr.span);
        let term = self.term(value);
        let (summary, field) = (self.terms.summary(term.id), &self.fields[id]);
        let axes = Axis::all().filter(|&axis| summary.reach[axis].is_some());
        let mut needed = (axes.map(|axis| (Dimension::Axis(axis), self.axis_name(axis))))
            .chain(summary.time.then_some((Dimension::Time, "t")))
            .chain(term.set.map(|set| (Dimension::Points(set as usize), self.names.point_sets[set as usize].text)));
        let Some((missing, axis)) = needed.find(|(dimension, _)| !field.has(*dimension)) else {
            return Ok(Formula::extract(&self.terms.graph, term.id));
        };
        let name = &field.name;
        let help = match missing {
            _ if field.is_table => format!("add `{axis}` to the axes of `{name}`"),
            Dimension::Time => format!("assign `{name}` in the step, or declare a read-only `field {name}[t]`"),
            _ => format!("a value for each point is declared as `field {name}[{axis}]`"),
        };
        Diagnostic::error(
            expr.span,
            format!("the start value of `{name}` depends on `{axis}`, which is not one of its axes"),
        )
        .label(format!("this varies with `{axis}`"))
        .help(help)
        .into()
    }

    /// A field over `t` is computed while the steps run, when the start values of assigned fields are gone. So it reads
    /// a table that keeps them. This comes before the statements, whose versions are numbered after the fields.
    pub(super) fn keep_start_values(&mut self, outline: &Outline<'_>) {
        let mut assigned = vec![false; self.fields.len()];
        for statement in outline.step {
            if let ast::Statement::Assign(assignment) = statement
                && let Binding::Field(field) = self.names.binding(assignment.target)
            {
                assigned[field as usize] = true;
            }
        }
        let mut kept: Vec<Version> = Vec::new();
        for field in self.fields.iter_mut().filter(|field| field.has(Dimension::Time)) {
            field.start.redirect_reads(|read| {
                if !assigned[read.index()] {
                    return read;
                }
                let place = kept.iter().position(|&known| known == read).unwrap_or_else(|| {
                    kept.push(read);
                    kept.len() - 1
                });
                Version::new(assigned.len() + place)
            });
        }
        for read in kept {
            let (field, mut graph) = (&self.fields[read.index()], Graph::default());
            let value = graph.leaf(Leaf::Read(read));
            self.fields.push(Field {
                name: format!("{}.start", field.name),
                dimensions: field.dimensions.clone(),
                is_table: true,
                start: Formula::extract(&graph, value),
                start_region: None,
                boundary: [Boundary::NONE; AXES],
            });
        }
    }
}
