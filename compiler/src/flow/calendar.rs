//! Which statements run in which steps, as far as `t` alone decides.
//!
//! A *question* is the condition of an `if` that depends only on `t`, or whether the records of some period are due.

use rustc_hash::FxHashMap;

use crate::program::{Formula, Program, Statement, is_due};

/// Any further conditions count as unknown.
const MOST_QUESTIONS: usize = u64::BITS as usize;

/// A longer run is surveyed in this many windows, evenly spread, of this many steps each.
const WINDOWS: u64 = 8;
const WINDOW_STEPS: u64 = 1024;

#[derive(Clone, Debug, Default)]
pub struct Calendar {
    questions: Vec<Question>,
    /// For each statement, the innermost branch on `t` that it stands in.
    branches: Vec<Option<Branch>>,
}

#[derive(Clone, Debug)]
enum Question {
    /// It is asked only in the steps that take the branch round it.
    Condition {
        statement: usize,
        condition: Formula,
        within: Option<Branch>,
    },
    IsDue {
        every: u64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Branch {
    question: usize,
    answer: bool,
}

/// A bit for each question. One that is not asked has neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Answers {
    yes: u64,
    no: u64,
}

impl Answers {
    fn take(self, branch: Option<Branch>) -> bool {
        branch.is_none_or(|Branch { question, answer }| {
            let given = if answer { self.yes } else { self.no };
            given >> question & 1 == 1
        })
    }
}

/// The steps of a run that have the same answers.
#[derive(Clone, Copy, Debug)]
pub struct KindOfStep {
    pub answers: Answers,
    /// Of all steps.
    pub share: f64,
    /// How many follow each other, on average.
    pub in_a_row: f64,
}

impl Calendar {
    /// It asks about these periods of records.
    pub fn new(program: &Program, periods: &[u64]) -> Calendar {
        let mut calendar = Calendar::default();
        for &every in periods.iter().take(MOST_QUESTIONS) {
            calendar.questions.push(Question::IsDue { every });
        }
        // For each open block, the branch round it, and whether the block itself is one.
        let mut open = Vec::new();
        let mut within = None;
        for (index, statement) in program.statements.iter().enumerate() {
            calendar.branches.push(within);
            match statement {
                Statement::If { condition } if calendar.can_ask(condition) => {
                    let question = calendar.questions.len();
                    calendar.questions.push(Question::Condition {
                        statement: index,
                        condition: condition.clone(),
                        within,
                    });
                    open.push((within, true));
                    within = Some(Branch {
                        question,
                        answer: true,
                    });
                }
                Statement::If { .. } | Statement::Loop { .. } | Statement::Along { .. } => {
                    open.push((within, false));
                }
                Statement::Else => {
                    if let (Some((_, true)), Some(branch)) = (open.last(), &mut within) {
                        branch.answer = false;
                    }
                }
                Statement::End => (within, _) = open.pop().expect("a block is open"),
                _ => {}
            }
        }
        calendar
    }

    fn can_ask(&self, condition: &Formula) -> bool {
        self.questions.len() < MOST_QUESTIONS && condition.results_used().next().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.questions.is_empty()
    }

    /// `registers` is scratch space.
    pub fn answers(&self, step: u64, registers: &mut Vec<f64>) -> Answers {
        let mut answers = Answers::default();
        for (index, question) in self.questions.iter().enumerate() {
            let answer = match question {
                Question::Condition { within, .. } if !answers.take(*within) => continue,
                Question::Condition { condition, .. } => {
                    condition.value(registers, |_| step as f64).to_bits() != 0
                }
                &Question::IsDue { every } => is_due(step, every),
            };
            if answer {
                answers.yes |= 1 << index;
            } else {
                answers.no |= 1 << index;
            }
        }
        answers
    }

    /// Whether the branches on `t` let such a step reach a statement.
    pub fn reaches(&self, answers: Answers, statement: usize) -> bool {
        answers.take(self.branches[statement])
    }

    /// Whether it is an `If` that the calendar decides.
    pub fn decides(&self, wanted: usize) -> bool {
        let mut questions = self.questions.iter();
        questions.any(|question| matches!(question, Question::Condition { statement, .. } if *statement == wanted))
    }

    /// Whether the answers show that what has this period is not due.
    pub fn rests(&self, answers: Answers, period: u64) -> bool {
        let mut questions = self.questions.iter().enumerate();
        questions.any(|(index, question)| match *question {
            Question::IsDue { every } => {
                answers.no >> index & 1 == 1 && period.is_multiple_of(every)
            }
            Question::Condition { .. } => false,
        })
    }

    /// The kinds of step in a run, the most frequent first. Without `steps`, the run is taken to be long.
    pub fn survey(&self, steps: Option<u64>) -> Vec<KindOfStep> {
        let steps = steps.unwrap_or(WINDOWS * WINDOW_STEPS).max(1);
        let stride = steps.div_ceil(WINDOWS).max(WINDOW_STEPS);
        // For each kind, its steps and its unbroken stretches.
        let mut counts = FxHashMap::<Answers, (u64, u64)>::default();
        let mut surveyed = 0;
        let mut registers = Vec::new();
        let mut previous = None;
        for first in (0..steps).step_by(stride as usize) {
            for step in first..steps.min(first.saturating_add(WINDOW_STEPS)) {
                let answers = self.answers(step, &mut registers);
                let (count, stretches) = counts.entry(answers).or_default();
                *count += 1;
                *stretches += u64::from(previous != Some(answers));
                previous = Some(answers);
                surveyed += 1;
            }
        }
        let mut kinds = Vec::new();
        for (answers, (count, stretches)) in counts {
            kinds.push(KindOfStep {
                answers,
                share: count as f64 / surveyed as f64,
                in_a_row: count as f64 / stretches as f64,
            });
        }
        kinds.sort_by(|a, b| b.share.total_cmp(&a.share).then(a.answers.cmp(&b.answers)));
        kinds
    }
}
