//! Lays the groups and the stored expressions end to end, each with the kernels that compute it.

use super::body::{Body, BodyBuilder, Sources};
use super::groups::{Group, Groups, region_of};
use super::renames::{Content, Contents};
use super::stored::Stored;
use crate::program::{Leaf, Node, Program, Statement};
use crate::region::Region;

pub struct Stage {
    pub outputs: Vec<Output>,
    /// The first covers the common box. Any others cover what is left of one statement each, in order.
    pub nests: Vec<Nest>,
    /// An injection or a sample, which has no nests.
    pub points: Option<usize>,
    pub every: u64,
}

#[derive(Clone, Copy)]
pub struct Output {
    pub content: Content,
    pub region: Region,
    /// What gives the points outside the region their values.
    pub base: Option<Content>,
}

pub struct Nest {
    pub label: String,
    pub body: Body,
    pub regions: Vec<Region>,
}

impl Stage {
    /// Everything whose values the stage needs.
    pub fn inputs(&self, program: &Program, contents: &Contents) -> Vec<Content> {
        let loads = self.nests.iter().flat_map(|nest| nest.body.loads()).map(|(content, _)| content);
        let mut inputs: Vec<_> = loads.chain(self.outputs.iter().filter_map(|output| output.base)).collect();
        for id in self.points.iter().flat_map(|&index| program.graph.below(program.statements[index].value())) {
            if let Node::Leaf(Leaf::Read(version)) = program.graph[id] {
                inputs.push(contents.of(version));
            }
        }
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }
}

pub fn build(program: &Program, contents: &Contents, groups: &Groups, stored: &[Stored]) -> Vec<Stage> {
    let mut order: Vec<_> = stored.iter().zip(contents.versions()..).collect();
    order.sort_by_key(|(expression, _)| expression.before);
    let mut waiting = order.into_iter().peekable();
    let mut sources = Sources::new(program, contents);
    let names = statement_names(program);
    let mut stages = Vec::new();
    for (index, group) in groups.groups.iter().enumerate() {
        while let Some((&Stored { node, region, every, .. }, content)) = waiting.next_if(|(e, _)| e.before == index) {
            let mut builder = BodyBuilder::new(&sources);
            builder.store(content, node);
            let label = format!("stored value {}", sources.stored.len() + 1);
            let nests = vec![Nest { label, body: builder.finish(), regions: vec![region] }];
            stages.push(Stage { outputs: vec![Output { content, region, base: None }], nests, points: None, every });
            sources.stored.insert(node, content);
        }
        stages.push(group_stage(program, contents, &sources, &names, group));
    }
    stages
}

/// The field or the record that each statement serves.
fn statement_names(program: &Program) -> Vec<&str> {
    let target = |statement: &Statement| statement.target().map_or("a record", |field| &program.fields[field].name);
    let mut names: Vec<&str> = program.statements.iter().map(target).collect();
    for record in &program.records {
        for leaf in record.value.leaves() {
            if let Leaf::Result(statement) = leaf {
                names[statement as usize] = &record.name;
            }
        }
    }
    names
}

fn group_stage(program: &Program, contents: &Contents, sources: &Sources, names: &[&str], group: &Group) -> Stage {
    let grid = program.grid.region();
    let first = &program.statements[group.statements[0]];
    let output = |&index: &usize| {
        let region = region_of(&program.statements[index]);
        let base = contents.base[index]?;
        let content = program.version_of(index) as Content;
        Some(Output { content, region: region.unwrap_or(grid), base: (region != Some(grid)).then_some(base) })
    };
    let outputs = group.statements.iter().filter_map(output).collect();
    if region_of(first).is_none() {
        return Stage { outputs, nests: Vec::new(), points: Some(group.statements[0]), every: first.every() };
    }

    let nest = |statements: &[usize], regions: Vec<Region>, suffix: &str| {
        let mut builder = BodyBuilder::new(sources);
        for &index in statements {
            match program.statements[index] {
                Statement::Reduce { reduction, value, .. } => builder.reduce(reduction, index, value),
                ref statement => builder.store(program.version_of(index) as Content, statement.value()),
            }
        }
        let label = statements.iter().map(|&index| names[index]).collect::<Vec<_>>().join(", ") + suffix;
        Nest { label, body: builder.finish(), regions }
    };
    let mut nests = vec![nest(&group.statements, vec![group.common], "")];
    for &index in &group.statements {
        let rest = region_of(&program.statements[index]).unwrap_or_default().without(&group.common);
        if !rest.is_empty() {
            nests.push(nest(&[index], rest, " (rim)"));
        }
    }
    Stage { outputs, nests, points: None, every: first.every() }
}
