//! Fixes the operations of each point once, so that every back end and every plan gives the same bits.
//!
//! The input is the step as it was written. The output has only primitive operations: no `Hold`, `Call`, `Noise` or
//! `Time`. Sums keep their written order in both modes.

mod arcs;
mod builder;
mod elementary;
mod erf;
mod extremes;
mod facts;
mod modulo;
mod noise;
mod power;
#[cfg(test)]
mod tests;
mod tiny_constants;
mod whole;

use crate::program::{Function, Graph, Grid, Leaf, Node, NodeId, Op, Origins, Program, Statement};
use crate::region::Region;
use builder::{Builder, Value};
use extremes::extreme;
use facts::Facts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// Compute everything as written, and keep denormals.
    pub strict: bool,
    /// The machine has a fused multiply-add. The maths functions use it even when `strict`.
    pub fma: bool,
}

pub fn fix(mut program: Program, mode: Mode) -> Program {
    let written = std::mem::take(&mut program.graph);
    let roots: Vec<NodeId> = program
        .operations()
        .map(|(_, operation)| operation.value())
        .collect();
    let (facts, mut timeline) = facts::gather(&written, &roots);

    let builder = Builder::new(program.precision, mode.fma);
    let size = program
        .boxes()
        .fold(Region::EMPTY, |hull, own| hull.hull(&own))
        .hi;
    let (grid, done) = (
        &Grid {
            size,
            ..program.grid.clone()
        },
        Vec::new(),
    );
    let mut pass = Pass {
        builder: &builder,
        mode,
        grid,
        facts: &facts,
        timeline: &mut timeline,
        done,
    };
    for (&node, facts) in written.nodes().iter().zip(&facts) {
        let varies = facts.uses > 0 && facts.uniform.is_none();
        let term = if varies {
            pass.translate(node, facts)
        } else {
            Term::default()
        };
        pass.done.push(term);
    }
    let mut roots: Vec<NodeId> = roots.iter().map(|&root| pass.value(root).id).collect();

    let varies = |id: NodeId| facts[id.index()].uses > 0 && facts[id.index()].uniform.is_none();
    program
        .origins
        .move_nodes(|id| varies(id).then(|| pass.done[id.index()].id));
    program.graph = keep_reached(&builder.finish(), &mut roots, &mut program.origins);
    for (operation, root) in program
        .statements
        .iter_mut()
        .filter_map(Statement::operation_mut)
        .zip(roots)
    {
        *operation.value_mut() = root;
    }
    program.timeline = timeline;
    program.flush_denormals = !mode.strict;
    program
}

/// What a written node has become.
#[derive(Clone, Copy, Default)]
struct Term {
    id: NodeId,
    /// A product, perhaps negated, that a sum may fuse with.
    fusable: bool,
}

struct Pass<'a> {
    builder: &'a Builder,
    mode: Mode,
    /// As large as any box that a statement covers.
    grid: &'a Grid,
    facts: &'a [Facts],
    timeline: &'a mut Graph,
    done: Vec<Term>,
}

impl<'a> Pass<'a> {
    fn value(&self, written: NodeId) -> Value<'a> {
        let facts = &self.facts[written.index()];
        let Some(uniform) = facts.uniform else {
            return self.builder.value(self.done[written.index()].id);
        };
        match self.timeline[uniform] {
            Node::Leaf(Leaf::Number(bits)) => self.builder.number(f64::from_bits(bits)),
            Node::Leaf(Leaf::Bits(bits)) => self.builder.bits(bits),
            _ if facts.is_condition => self.builder.leaf(Leaf::Uniform(uniform.0)).not_equal(0.0),
            _ => self.builder.leaf(Leaf::Uniform(uniform.0)),
        }
    }

    fn translate(&mut self, node: Node, facts: &Facts) -> Term {
        let relaxed = !self.mode.strict && !facts.as_written;
        let may_fuse = relaxed && self.mode.fma;
        let closed = |value: Value| Term {
            id: value.id,
            fusable: false,
        };
        let (op, operands) = match node {
            Node::Leaf(Leaf::Noise(distribution, seed)) => {
                return closed(noise::draw(
                    self.builder,
                    self.timeline,
                    self.grid,
                    distribution,
                    seed,
                ));
            }
            Node::Leaf(leaf) => return closed(self.builder.leaf(leaf)),
            Node::Hold(operand) => return closed(self.value(operand)),
            Node::Shift(operand, offsets) => return closed(self.value(operand).shifted(offsets)),
            Node::Apply(op, _) => (op, node.operands()),
        };
        let values: Vec<Value> = operands
            .iter()
            .map(|&operand| self.value(operand))
            .collect();
        let (a, b) = (values[0], values[values.len() - 1]);
        if relaxed && let Some(rest) = without_zero(op, a, b) {
            return closed(rest);
        }
        if !self.mode.strict
            && let Some(value) = tiny_constants::apply(op, a, b)
        {
            return closed(value);
        }
        // `a * 1` is `a` itself, which may be a product behind a `let`.
        let product = |value: Value| Term {
            id: value.id,
            fusable: may_fuse
                && values
                    .iter()
                    .all(|operand| operand.without_neg().0.id != value.without_neg().0.id),
        };
        match op {
            Op::Neg => Term {
                id: (-a).id,
                fusable: self.done[operands[0].index()].fusable,
            },
            Op::Add | Op::Sub if may_fuse => {
                closed(self.fused_sum([operands[0], operands[1]], op == Op::Sub))
            }
            Op::Add => closed(a + b),
            Op::Sub => closed(a - b),
            Op::Mul => product(a * b),
            Op::Div => match b
                .constant()
                .and_then(|divisor| self.reciprocal(divisor, relaxed))
            {
                Some(factor) => product(a * factor),
                None => closed(a / b),
            },
            Op::Call(Function::Power)
                if let Some(power) = b.constant().and_then(|by| power::whole(a, by)) =>
            {
                product(power)
            }
            Op::Call(function) => closed(expand(
                function,
                a,
                b,
                self.facts[operands[0].index()].is_whole,
            )),
            _ => closed(self.builder.apply(op, &values)),
        }
    }

    /// The factor that may replace a constant divisor. That of a power of two gives the same bits.
    fn reciprocal(&self, divisor: f64, relaxed: bool) -> Option<f64> {
        let format = self.builder.format;
        let is_normal = |value: f64| (format.least..=format.greatest).contains(&value.abs());
        let allowed = relaxed || builder::significant_bits(divisor) == 1;
        (allowed && is_normal(divisor) && is_normal(1.0 / divisor)).then_some(1.0 / divisor)
    }

    fn fused_sum(&self, written: [NodeId; 2], subtract: bool) -> Value<'a> {
        let [a, b] = written.map(|id| self.value(id));
        let terms = [a, if subtract { -b } else { b }];
        // Fusing saves an instruction only where the product is needed for nothing else.
        let fused = (0..2)
            .filter(|&side| self.done[written[side].index()].fusable)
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

/// What is left of an operation with a constant 0, of which a lattice's table of directions has many. Of finite results,
/// only the sign of a zero can change. `0 - b` stays, since `-b` would turn every zero of a field into -0.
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
    }
}

/// Copies what `roots` are computed from, and renumbers `roots`.
fn keep_reached(graph: &Graph, roots: &mut [NodeId], origins: &mut Origins) -> Graph {
    let uses = facts::count_uses(graph, roots);
    let mut kept = Graph::default();
    let mut renamed = vec![NodeId::default(); uses.len()];
    for (index, &node) in graph
        .nodes()
        .iter()
        .enumerate()
        .filter(|&(index, _)| uses[index] > 0)
    {
        renamed[index] = kept.add(node.map_operands(|operand| renamed[operand.index()]));
    }
    origins.move_nodes(|id| (uses[id.index()] > 0).then(|| renamed[id.index()]));
    roots
        .iter_mut()
        .for_each(|root| *root = renamed[root.index()]);
    kept
}
