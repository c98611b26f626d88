//! What later passes rely on in a checked program, verified by brute force and without the checker's summaries.

use std::collections::HashSet;

use stencilc_compiler::arithmetic::{Mode, fix};
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::diagnostic::render;
use stencilc_compiler::program::{Dimension, Field, Leaf, Node, NodeId, Offset, Offsets, Program, Statement};
use stencilc_compiler::region::{AXES, Region};

/// Whether the text is a program. Panics unless it is a sound one or gets a short error.
pub fn accepts_or_explains(source: &str, overrides: &Overrides) -> bool {
    let (diagnostics, program) = match check(source, overrides) {
        Ok(checked) => (checked.warnings, Some(checked.program)),
        Err(errors) => (errors, None),
    };
    let text = render(&diagnostics, "a.stencil", source, false);
    assert!(text.len() < 20_000 && !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    let Some(program) = program else {
        assert!(text.starts_with("Error: "));
        assert!(diagnostics[0].span.is_none() || text.contains("a.stencil:"));
        return false;
    };
    verify(&program);
    fix(program, Mode { strict: source.len().is_multiple_of(2), fma: true });
    true
}

pub fn verify(program: &Program) {
    let grid = program.grid.region();
    assert!(!grid.is_empty());
    for (id, field) in program.fields.iter().enumerate() {
        verify_start(program, id, field);
    }
    for position in program.point_sets.iter().flat_map(|set| &set.positions) {
        assert!((0..AXES).all(|axis| (0.0..=(grid.hi[axis] - 1) as f64).contains(&position[axis])));
    }
    for (index, statement) in program.statements.iter().enumerate() {
        verify_statement(program, index, statement);
    }
    for record in &program.records {
        for leaf in record.value.leaves() {
            match leaf {
                Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time => {}
                Leaf::PointIndex => assert!(record.set.is_some()),
                Leaf::Result(index) => match program.statements[index as usize] {
                    Statement::Sample { set, every, .. } => assert_eq!((Some(set), every), (record.set, record.every)),
                    Statement::Reduce { every, .. } => assert_eq!(every, record.every),
                    _ => panic!("a record reads an assignment"),
                },
                _ => panic!("{leaf:?} in a record"),
            }
        }
    }
    if let Some(until) = &program.until {
        assert!(until.records.iter().all(|&record| program.records[record].set.is_none()));
        assert!(until.condition.leaves().all(|leaf| match leaf {
            Leaf::Record(record) => until.records.contains(&(record as usize)),
            _ => matches!(leaf, Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time),
        }));
    }
}

fn verify_start(program: &Program, id: usize, field: &Field) {
    for leaf in field.start.leaves() {
        match leaf {
            Leaf::Number(_) | Leaf::Bits(_) | Leaf::Random(_) => {}
            Leaf::Coordinate(axis) => assert!(field.has(Dimension::Axis(axis))),
            Leaf::Time => assert!(field.has(Dimension::Time)),
            Leaf::PointIndex => assert!(field.point_set().is_some()),
            Leaf::Read(read) => {
                let read = read as usize;
                assert!(read < id || field.has(Dimension::Time) && !program.fields[read].has(Dimension::Time));
                assert!(program.fields[read].dimensions.iter().all(|&dimension| field.has(dimension)));
                assert!(!(field.has(Dimension::Time) && program.is_assigned(read)));
            }
            _ => panic!("{leaf:?} in a start value"),
        }
    }
}

fn verify_statement(program: &Program, index: usize, statement: &Statement) {
    let grid = program.grid.region();
    let (region, set) = match *statement {
        Statement::Assign { region, .. } | Statement::Reduce { region, .. } => (region, None),
        Statement::Inject { set, .. } | Statement::Sample { set, .. } => (grid, Some(set)),
    };
    assert!(!region.is_empty() && grid.contains(&region) && statement.every() >= 1);
    assert!(statement.target().is_none_or(|field| !program.fields[field].is_table));

    let mut seen: HashSet<(NodeId, Offsets)> = HashSet::new();
    let mut unvisited = vec![(statement.value(), Offsets::NONE)];
    // Nested stages can be read at very many offsets.
    while let Some((id, offsets)) = unvisited.pop().filter(|_| seen.len() < 20_000) {
        if !seen.insert((id, offsets)) {
            continue;
        }
        match program.graph[id] {
            Node::Shift(operand, inner) => {
                assert!(set.is_none() && inner != Offsets::NONE);
                unvisited.push((operand, offsets.then(inner)));
            }
            Node::Leaf(Leaf::Read(version)) => {
                assert!(version < program.version_of(index));
                let field = &program.fields[program.field_of(version)];
                assert!(field.point_set().is_none_or(|own| Some(own) == set));
                verify_read(field, offsets, &region, &grid);
            }
            Node::Leaf(Leaf::PointIndex) => assert!(set.is_some()),
            Node::Leaf(Leaf::Number(_) | Leaf::Bits(_) | Leaf::Time | Leaf::Coordinate(_)) => {}
            Node::Leaf(leaf) => panic!("{leaf:?} in a statement"),
            node => unvisited.extend(node.operands().iter().map(|&operand| (operand, offsets))),
        }
    }
}

fn verify_read(field: &Field, offsets: Offsets, region: &Region, grid: &Region) {
    let read = offsets.reach(region);
    for axis in (0..AXES).filter(|&axis| field.axes()[axis]) {
        let margin = if field.boundary[axis].is_some() { 64 } else { 0 };
        assert!(-margin <= read.lo[axis] && read.hi[axis] <= grid.hi[axis] + margin, "{} on {read}", field.name);
        assert!(!matches!(offsets.0[axis], Offset::By(by) if by.abs() > 64));
    }
}
