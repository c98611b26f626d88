//! Translates the written graph node by node, and decides where to fuse and what to replace.

use std::mem;

use super::builder::{OpBuilder, Value};
use super::extremes::{self, extreme};
use super::facts::{self, Facts};
use super::format::{FloatFormat, significant_bits};
use super::rewrite::rewrite;
use super::share::share;
use super::{
    arcs, elementary, erf, magnitude, modulo, noise, power, precision, reciprocals, tiny_constants,
    whole,
};
use crate::program::{
    Function, Graph, Grid, Leaf, Node, NodeId, Op, Operation, Origins, Precision, Program,
    Statement,
};
use crate::region::Region;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArithmeticMode {
    /// Compute everything as written, and keep denormals.
    pub strict: bool,
    /// The machine has a fused multiply-add. The maths functions use it even when `strict`.
    pub fma: bool,
}

pub fn fix(mut program: Program, mode: ArithmeticMode) -> Program {
    precision::settle(&mut program);
    let written = mem::take(&mut program.graph);
    let written_origins = mem::take(&mut program.origins.nodes);
    program.timeline = Graph::default();
    for precision in [Precision::F32, Precision::F64] {
        let (statements, roots): (Vec<_>, Vec<_>) = program
            .operations()
            .filter(|&(index, _)| program.precision_of(index) == precision)
            .map(|(index, operation)| (index, operation.value()))
            .unzip();
        if statements.is_empty() {
            continue;
        }
        let mut part = Part {
            precision,
            statements,
            roots,
            origins: Origins {
                lines: Vec::new(),
                nodes: written_origins.clone(),
            },
        };
        let graph = part.fix(&mut program, &written, mode);
        part.join(graph, &mut program);
    }
    program.flush_denormals = !mode.strict;
    program
}

/// The operations that have one precision.
struct Part {
    precision: Precision,
    statements: Vec<usize>,
    /// The value of each, in the graph of the latest pass.
    roots: Vec<NodeId>,
    /// In that graph too.
    origins: Origins,
}

impl Part {
    /// Adds to the program's timeline.
    fn fix(&mut self, program: &mut Program, written: &Graph, mode: ArithmeticMode) -> Graph {
        let format = FloatFormat::of(self.precision);
        let algebra =
            (!mode.strict).then(|| rewrite(written, &mut self.roots, &mut self.origins, format));
        let written = algebra.as_ref().map_or(written, |algebra| &algebra.graph);
        let mut facts = facts::gather(written, &self.roots, &mut program.timeline);
        if let Some(algebra) = &algebra {
            reciprocals::choose(written, &algebra.families, &mut facts);
        }

        let mut graph = self.translate(program, written, &facts, mode);
        // Folding has left nodes that nothing uses.
        graph = keep_reached(&graph, &mut self.roots, &mut self.origins);
        if !mode.strict {
            let untouched = self.roots_that_cannot_store(program);
            graph = share(&graph, &mut self.roots, &untouched, &mut self.origins);
            graph = keep_reached(&graph, &mut self.roots, &mut self.origins);
        }
        graph
    }

    /// Those of sources, receivers, scatters, ordered blocks and work off the grid.
    fn roots_that_cannot_store(&self, program: &Program) -> Vec<NodeId> {
        let mut found = Vec::new();
        let mut is_ordered = false;
        for (index, statement) in program.statements.iter().enumerate() {
            match statement {
                Statement::Along { .. } => is_ordered = true,
                Statement::End => is_ordered = false,
                Statement::OnGrid(operation) => {
                    let is_a_formula = operation.region().is_none()
                        || operation.is_off_grid()
                        || matches!(operation, Operation::Scatter { .. });
                    if (is_ordered || is_a_formula)
                        && let Ok(position) = self.statements.binary_search(&index)
                    {
                        found.push(self.roots[position]);
                    }
                }
                _ => {}
            }
        }
        found
    }

    /// Into primitive operations. It may add to the program's timeline.
    fn translate(
        &mut self,
        program: &mut Program,
        written: &Graph,
        facts: &[Facts],
        mode: ArithmeticMode,
    ) -> Graph {
        let builder = OpBuilder::new(self.precision, mode.fma);
        let mut hull = Region::EMPTY;
        for covered in program.boxes() {
            hull = hull.hull(&covered);
        }
        let grid = Grid {
            size: hull.hi,
            ..program.grid.clone()
        };
        let mut translator = Translator {
            builder: &builder,
            mode,
            grid: &grid,
            facts,
            timeline: &mut program.timeline,
            translated: Vec::new(),
        };
        for (&node, facts) in written.nodes().iter().zip(facts) {
            let translated = if facts.varies() {
                translator.translate(node, facts)
            } else {
                Translated::default()
            };
            translator.translated.push(translated);
        }
        for root in &mut self.roots {
            *root = translator.value(*root).id;
        }
        let translated = translator.translated;
        self.origins.move_nodes(|id| {
            facts[id.index()]
                .varies()
                .then_some(translated[id.index()].id)
        });
        builder.finish()
    }

    /// Adds the fixed graph to the program's, and gives the operations their values there.
    fn join(mut self, graph: Graph, program: &mut Program) {
        if program.graph.nodes().is_empty() {
            program.graph = graph;
        } else {
            let mut renamed: Vec<NodeId> = Vec::new();
            for node in graph.nodes() {
                let node = node.map_operands(|operand| renamed[operand.index()]);
                renamed.push(program.graph.add(node));
            }
            self.origins.move_nodes(|id| Some(renamed[id.index()]));
            for root in &mut self.roots {
                *root = renamed[root.index()];
            }
        }
        program.origins.nodes.extend(self.origins.nodes);
        for (index, root) in self.statements.into_iter().zip(self.roots) {
            if let Some(operation) = program.statements[index].operation_mut() {
                *operation.value_mut() = root;
            }
        }
    }
}

/// What a written node has become.
#[derive(Clone, Copy, Default)]
struct Translated {
    id: NodeId,
    /// A product, perhaps negated, that a sum may fuse with.
    fusable: bool,
}

struct Translator<'a> {
    builder: &'a OpBuilder,
    mode: ArithmeticMode,
    /// As large as any box that a statement covers.
    grid: &'a Grid,
    /// For each written node.
    facts: &'a [Facts],
    /// The uniform expressions, to which noise adds its keys.
    timeline: &'a mut Graph,
    /// For each written node so far. Meaningless for one that is unused or uniform.
    translated: Vec<Translated>,
}

fn unfusable(value: Value) -> Translated {
    Translated {
        id: value.id,
        fusable: false,
    }
}

impl<'a> Translator<'a> {
    /// What a written node has become. A uniform one becomes a constant or a leaf.
    fn value(&self, written: NodeId) -> Value<'a> {
        let facts = &self.facts[written.index()];
        let Some(uniform) = facts.uniform else {
            return self.builder.value(self.translated[written.index()].id);
        };
        match self.timeline[uniform] {
            Node::Leaf(Leaf::Number(bits)) => self.builder.number(f64::from_bits(bits)),
            Node::Leaf(Leaf::Bits(bits)) => self.builder.bits(bits),
            _ if facts.is_condition => self.builder.leaf(Leaf::Uniform(uniform.0)).not_equal(0.0),
            _ => self.builder.leaf(Leaf::Uniform(uniform.0)),
        }
    }

    fn translate(&mut self, node: Node, facts: &Facts) -> Translated {
        match node {
            Node::Lookup(..) => {
                let lookup = node.map_operands(|operand| self.value(operand).id);
                unfusable(self.builder.add(lookup))
            }
            Node::Leaf(Leaf::Noise(distribution, seed, members)) => unfusable(noise::draw(
                self.builder,
                self.timeline,
                self.grid,
                distribution,
                seed,
                members,
            )),
            Node::Leaf(leaf) => unfusable(self.builder.leaf(leaf)),
            Node::Hold(operand) => unfusable(self.value(operand)),
            Node::Shift(operand, offsets) => unfusable(self.value(operand).shifted(offsets)),
            Node::Apply(op, _) => self.operation(op, node.operands(), facts),
        }
    }

    fn operation(&self, op: Op, operands: &[NodeId], facts: &Facts) -> Translated {
        // Whether the rounding may differ from what was written.
        let relaxed = !self.mode.strict && !facts.as_written;
        let may_fuse = relaxed && self.mode.fma;
        let values: Vec<Value> = operands
            .iter()
            .map(|&operand| self.value(operand))
            .collect();
        // With one operand, both are that.
        let a = values[0];
        let b = values[values.len() - 1];
        if relaxed && let Some(rest) = without_zero(op, a, b) {
            return unfusable(rest);
        }
        if !self.mode.strict
            && let Some(value) = tiny_constants::apply(op, a, b)
        {
            return unfusable(value);
        }
        let product = |value: Value| {
            // `a * 1` is `a` itself, which may be a product behind a `let`.
            let is_an_operand = values
                .iter()
                .any(|operand| operand.without_neg().0.id == value.without_neg().0.id);
            Translated {
                id: value.id,
                fusable: may_fuse && !is_an_operand,
            }
        };
        match op {
            Op::Neg => Translated {
                id: (-a).id,
                fusable: self.translated[operands[0].index()].fusable,
            },
            Op::Add | Op::Sub if may_fuse => {
                unfusable(self.fused_sum([operands[0], operands[1]], op == Op::Sub))
            }
            Op::Add => unfusable(a + b),
            Op::Sub => unfusable(a - b),
            Op::Mul => product(a * b),
            Op::Div
                if let Some(divisor) = b.constant()
                    && let Some(factor) = self.reciprocal(divisor, relaxed) =>
            {
                product(a * factor)
            }
            Op::Div if facts.by_reciprocal => product(reciprocals::quotient(a, b)),
            Op::Div => unfusable(a / b),
            Op::Call(Function::Power)
                if let Some(power) = b.constant().and_then(|by| power::whole(a, by)) =>
            {
                product(power)
            }
            Op::Call(function)
                if relaxed
                    && facts.is_summand
                    && let Some(value) = extremes::with_zero(function, a, b) =>
            {
                unfusable(value)
            }
            Op::Call(Function::Modulo)
                if facts.is_steps
                    && self.facts[operands[0].index()].is_whole
                    && let Some(rest) = modulo::of_an_index(a, b) =>
            {
                unfusable(rest)
            }
            Op::Call(function) => {
                let a_is_whole = self.facts[operands[0].index()].is_whole;
                unfusable(expand(function, a, b, a_is_whole))
            }
            _ => unfusable(self.builder.apply(op, &values)),
        }
    }

    /// The factor that may replace a constant divisor. That of a power of two gives the same bits.
    fn reciprocal(&self, divisor: f64, relaxed: bool) -> Option<f64> {
        let format = self.builder.format;
        let allowed = relaxed || significant_bits(divisor) == 1;
        let is_in_range = format.is_normal(divisor) && format.is_normal(1.0 / divisor);
        (allowed && is_in_range).then_some(1.0 / divisor)
    }

    /// The sum or difference of two written nodes, as an FMA if one of them is a product that may be fused.
    fn fused_sum(&self, written: [NodeId; 2], subtract: bool) -> Value<'a> {
        let [a, b] = written.map(|id| self.value(id));
        let terms = [a, if subtract { -b } else { b }];
        // Fusing saves an instruction only where the product is needed for nothing else.
        let fused = (0..2)
            .filter(|&side| self.translated[written[side].index()].fusable)
            .filter_map(|side| Some((side, terms[side].factors()?)))
            .max_by_key(|&(side, _)| self.facts[written[side].index()].uses == 1);
        match fused {
            Some((side, [x, y])) => x.mul_add(y, terms[1 - side]),
            // `-a - b` in one instruction.
            None if terms.iter().all(|term| term.without_neg().1) => {
                (-terms[0]).mul_add(-1.0, terms[1])
            }
            None if subtract => a - b,
            None => a + b,
        }
    }
}

/// What is left of an operation with a constant 0, of which a lattice's table of directions has many. Of finite
/// results, only the sign of a zero can change. `0 - b` stays, since `-b` would turn every zero of a field into -0.
fn without_zero<'a>(op: Op, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    match (op, a.constant(), b.constant()) {
        (Op::Mul, Some(0.0), None) | (Op::Add | Op::Sub, None, Some(0.0)) => Some(a),
        (Op::Mul, None, Some(0.0)) | (Op::Add, Some(0.0), None) => Some(b),
        _ => None,
    }
}

/// A function of one argument ignores `b`.
fn expand<'a>(function: Function, a: Value<'a>, b: Value<'a>, a_is_whole: bool) -> Value<'a> {
    match function {
        Function::Exp => elementary::exp(a),
        Function::Log => elementary::log(a),
        Function::Sin => elementary::sin(a),
        Function::Cos => elementary::cos(a),
        Function::Tan => elementary::tan(a),
        Function::Sinh => elementary::sinh(a),
        Function::Cosh => elementary::cosh(a),
        Function::Tanh => elementary::tanh(a),
        Function::Asin => arcs::asin(a),
        Function::Acos => arcs::acos(a),
        Function::Atan => arcs::atan(a),
        Function::Erf => erf::erf(a),
        Function::Ceil => whole::ceil(a),
        Function::Round => whole::round(a),
        Function::Sign => whole::sign(a),
        Function::Atan2 => arcs::atan2(a, b),
        Function::Power => power::real(a, b),
        Function::Modulo => modulo::modulo(a, b, a_is_whole),
        Function::Min => extreme(Op::Lesser, a, b),
        Function::Max => extreme(Op::Greater, a, b),
        Function::Hypot => magnitude::hypot(a, b),
        Function::RootScale => magnitude::root_scale(a, b),
    }
}

/// Copies what `roots` are computed from, and renumbers `roots`.
fn keep_reached(graph: &Graph, roots: &mut [NodeId], origins: &mut Origins) -> Graph {
    let uses = facts::count_uses(graph, roots);
    let mut kept = Graph::default();
    let mut renamed = vec![NodeId::default(); uses.len()];
    for (index, &node) in graph.nodes().iter().enumerate() {
        if uses[index] > 0 {
            renamed[index] = kept.add(node.map_operands(|operand| renamed[operand.index()]));
        }
    }
    origins.move_nodes(|id| (uses[id.index()] > 0).then(|| renamed[id.index()]));
    for root in roots {
        *root = renamed[root.index()];
    }
    kept
}
