//! When to store a state, and when to do steps again, so that a run is reversed within a budget.
//!
//! This is the binomial schedule of Griewank and Walther's Revolve, with one change: the memory that holds no state
//! holds the tape, so a stretch that is reversed in one go is the longer the fewer states are stored.

/// Sizes are in bytes, and times in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    pub state: f64,
    /// Of one step. It is more than 0.
    pub tape: f64,
    /// The steps of a time block.
    pub block: u64,
    pub step_seconds: f64,
    /// What a stretch costs for being apart from the next, in either direction.
    pub stretch_seconds: f64,
    pub copy_seconds_a_byte: f64,
    /// The system clears memory before its first use.
    pub first_use_seconds_a_byte: f64,
}

/// Steps count from the first of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Puts the present state on a stack.
    Store,
    /// Goes back to the state on top of that, which is from before this step.
    Restore(u64),
    Discard,
    /// Does so many steps.
    Advance(u64),
    /// Does so many steps on the tape, and then their adjoints.
    Reverse(u64),
}

#[derive(Clone, Debug)]
pub struct Timetable {
    costs: Costs,
    memory: f64,
    /// The most states that are stored at once.
    states: usize,
    /// `reach[r][k]` is the most steps that can be reversed with `k + 1` states stored, if none is done more than `r`
    /// times off the tape.
    reach: Vec<Vec<u64>>,
    /// For each stored state, its step and the end of what is left to reverse from it.
    stack: Vec<[u64; 2]>,
    /// Last first.
    next: Vec<Action>,
}

impl Timetable {
    /// The fastest for a budget that holds a state and the tape of a step, or the tape of all.
    pub fn new(steps: u64, budget: f64, costs: Costs) -> Timetable {
        let least = costs.state + costs.tape;
        let most = budget.min(steps as f64 * costs.tape + costs.state);
        let memories = std::iter::successors(Some(most), |memory| {
            Some(memory / 2.0).filter(|&half| half >= least)
        });
        let mut best: Option<(f64, Timetable)> = None;
        for memory in memories {
            let within = |shortest: u64| Timetable::within(steps, memory, shortest, costs);
            let timed = [1, costs.block, 2 * costs.block]
                .map(within)
                .map(|own| (own.seconds(), own));
            let fastest = timed
                .into_iter()
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .expect("there are three");
            if best.as_ref().is_some_and(|best| 1.5 * best.0 < fastest.0) {
                break;
            }
            best = best.filter(|best| best.0 <= fastest.0).or(Some(fastest));
        }
        best.expect("the budget itself is tried").1
    }

    /// Stores no state that would leave the tape less than `shortest` steps, other than the first.
    fn within(steps: u64, memory: f64, shortest: u64, costs: Costs) -> Timetable {
        let room = (memory - shortest as f64 * costs.tape) / costs.state.max(1.0);
        let states = (room as usize)
            .min(steps.div_ceil(shortest) as usize)
            .max(1);
        let mut table = Timetable {
            costs,
            memory,
            states,
            reach: Vec::new(),
            stack: Vec::new(),
            next: Vec::new(),
        };
        if steps as f64 * costs.tape <= memory {
            table.next.push(Action::Reverse(steps));
            return table;
        }
        table
            .reach
            .push((0..states).map(|level| table.stretch(level)).collect());
        while states > 1 && table.reach[table.reach.len() - 1][0] < steps {
            let mut row = table.reach[table.reach.len() - 1].clone();
            let mut beyond = table.stretch(states - 1);
            for own in row.iter_mut().rev() {
                *own = own.saturating_add(beyond);
                beyond = *own;
            }
            table.reach.push(row);
        }
        table.stack.push([0, steps]);
        table.plan();
        table.next.push(Action::Store);
        table
    }

    /// The steps whose tape fits beside `level + 1` states, in whole time blocks if there is room for some.
    fn stretch(&self, level: usize) -> u64 {
        let Costs {
            state, tape, block, ..
        } = self.costs;
        let most = (((self.memory - (level + 1) as f64 * state) / tape) as u64).max(1);
        if most >= 4 * block {
            most / block * block
        } else {
            most
        }
    }

    /// What follows once the present state is that on top of the stack.
    fn plan(&mut self) {
        let level = self.stack.len() - 1;
        let ([first, end], stretch) = (self.stack[level], self.stretch(level));
        let steps = end - first;
        let ahead = match self.reach.iter().position(|row| row[level] >= steps) {
            _ if steps <= stretch => 0,
            Some(repeats) if level + 1 < self.states && steps > 2 * stretch => {
                let fewer = &self.reach[repeats - 1];
                let rest = if repeats > 1 {
                    fewer[level + 1]
                } else {
                    self.stretch(level + 1)
                };
                fewer[level].min(steps - rest.min(steps - 1))
            }
            _ => steps - stretch,
        };
        self.stack[level][1] = first + ahead;
        if steps - ahead > stretch {
            self.stack.push([first + ahead, end]);
            self.plan();
            self.next.push(Action::Store);
        } else {
            self.next.push(Action::Reverse(steps - ahead));
        }
        self.next
            .extend((ahead > 0).then_some(Action::Advance(ahead)));
    }

    fn seconds(&self) -> f64 {
        let costs = self.costs;
        let (mut seconds, mut states, mut most) = (0.0, 0.0, 0.0f64);
        for action in self.clone() {
            seconds += match action {
                Action::Store | Action::Restore(_) => costs.state * costs.copy_seconds_a_byte,
                Action::Discard => 0.0,
                Action::Advance(steps) => steps as f64 * costs.step_seconds + costs.stretch_seconds,
                Action::Reverse(steps) => {
                    most = most.max(states * costs.state + steps as f64 * costs.tape);
                    2.0 * costs.stretch_seconds
                }
            };
            states += f64::from(action == Action::Store) - f64::from(action == Action::Discard);
        }
        seconds + most * costs.first_use_seconds_a_byte
    }
}

impl Iterator for Timetable {
    type Item = Action;

    fn next(&mut self) -> Option<Action> {
        if self.next.is_empty() {
            let &[first, end] = self.stack.last()?;
            if first == end {
                self.stack.pop();
                return Some(Action::Discard);
            }
            self.plan();
            return Some(Action::Restore(first));
        }
        self.next.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(state: f64, tape: f64, block: u64) -> Costs {
        let [
            stretch_seconds,
            copy_seconds_a_byte,
            first_use_seconds_a_byte,
        ] = [0.0; 3];
        Costs {
            state,
            tape,
            block,
            step_seconds: 1.0,
            stretch_seconds,
            copy_seconds_a_byte,
            first_use_seconds_a_byte,
        }
    }

    /// The steps off the tape.
    fn follow(steps: u64, budget: f64, costs: Costs) -> u64 {
        let (mut at, mut left, mut stack, mut advanced) = (0, steps, Vec::new(), 0);
        for action in Timetable::new(steps, budget, costs) {
            match action {
                Action::Store => stack.push(at),
                Action::Restore(step) => at = *stack.last().filter(|&&top| top == step).unwrap(),
                Action::Discard => drop(stack.pop().unwrap()),
                Action::Advance(count) => (at, advanced) = (at + count, advanced + count),
                Action::Reverse(count) => {
                    assert!(stack.len() as f64 * costs.state + count as f64 * costs.tape <= budget);
                    assert_eq!(at + count, left);
                    (at, left) = (left, at);
                }
            }
        }
        assert_eq!((left, stack.len()), (0, 0));
        advanced
    }

    #[test]
    fn every_step_is_reversed_once_within_the_budget() {
        for steps in [0, 1, 2, 7, 100, 1001] {
            for (state, tape, block) in
                [(2.0, 1.0, 1), (1.0, 3.0, 4), (0.0, 1.0, 2), (5.0, 1.0, 16)]
            {
                for spare in [0.0, 1.0, 4.0, 11.0, 50.0, 5000.0] {
                    follow(steps, state + tape + spare, costs(state, tape, block));
                }
            }
        }
    }

    #[test]
    fn steps_are_repeated_no_more_than_revolve_would() {
        // Revolve takes r * n - C(s + r, s + 1) steps for n steps with s states.
        assert!(follow(10, 4.0, costs(1.0, 1.0, 1)) <= 15);
        assert!(follow(1000, 11.0, costs(1.0, 1.0, 1)) <= 3636);
        assert!(follow(300, 39.0, costs(2.0, 1.0, 1)) < 300);
        assert_eq!(follow(300, 300.0, costs(2.0, 1.0, 1)), 0);
    }
}
