//! When to store a checkpoint, and when to do steps again, so that a run is reversed within a budget of memory.
//!
//! This is the binomial schedule of Griewank and Walther's Revolve, with one change: the memory that holds no
//! checkpoint holds the tape. So the fewer checkpoints there are, the longer is the *stretch* of steps that is reversed
//! in one go.
//!
//! With 4 units of memory, where a checkpoint and the tape of a step take 1 each, a stretch has 3 steps beside one
//! checkpoint and 2 beside two. One way to reverse 7 steps is then:
//!
//! ```text
//! Store  Advance(3)  Store  Advance(2)  Reverse(2)      steps 5 and 6
//! Restore(3)  Reverse(2)  Discard                       steps 3 and 4
//! Restore(0)  Reverse(3)  Discard                       steps 0 to 2
//! ```

use std::ops::Range;

/// Smaller budgets are tried until one is this many times slower than the best.
const GIVE_UP_RATIO: f64 = 1.5;

#[derive(Clone, Copy, Debug)]
pub struct RevolveCosts {
    pub checkpoint_bytes: f64,
    /// Of one step. It is more than 0.
    pub tape_bytes: f64,
    /// The steps of a time block.
    pub time_block: u64,
    pub step_seconds: f64,
    /// What a stretch costs for being apart from the next, in either direction.
    pub stretch_seconds: f64,
    pub copy_seconds_a_byte: f64,
    /// The system clears memory before its first use.
    pub first_use_seconds_a_byte: f64,
}

/// Steps count from the first of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevolveAction {
    /// Pushes a checkpoint of the present state on a stack.
    Store,
    /// Goes back to the checkpoint on top, which is from before this step.
    Restore(u64),
    /// Pops the checkpoint on top.
    Discard,
    /// Does so many steps, without taping.
    Advance(u64),
    /// Tapes so many steps, and then does their adjoints.
    Reverse(u64),
}

/// An iterator over the actions.
#[derive(Clone, Debug)]
pub struct Revolve {
    costs: RevolveCosts,
    /// The bytes for checkpoints and tape together.
    memory: f64,
    most_checkpoints: usize,
    /// `reach[r][level]` is the most steps that can be reversed from the checkpoint at this level of the stack, if none
    /// is advanced over more than `r` times.
    reach: Vec<Vec<u64>>,
    /// For each checkpoint on the stack, the steps from it that are not yet planned.
    unplanned: Vec<Range<u64>>,
    /// The actions up to the next `Reverse`, the last first.
    planned: Vec<RevolveAction>,
}

impl Revolve {
    /// The fastest for a budget that holds a checkpoint and the tape of a step, or the tape of all.
    ///
    /// Touching memory takes time too, so a half, a quarter and so on of the budget are tried as well.
    pub fn new(steps: u64, budget: f64, costs: RevolveCosts) -> Revolve {
        let least = costs.checkpoint_bytes + costs.tape_bytes;
        let mut memory = budget.min(steps as f64 * costs.tape_bytes + costs.checkpoint_bytes);
        let (mut best, mut best_seconds) = Revolve::fastest_using(steps, memory, costs);
        while memory / 2.0 >= least {
            memory /= 2.0;
            let (candidate, seconds) = Revolve::fastest_using(steps, memory, costs);
            if seconds > GIVE_UP_RATIO * best_seconds {
                break;
            }
            if seconds < best_seconds {
                best = candidate;
                best_seconds = seconds;
            }
        }
        best
    }

    /// Also gives its seconds.
    fn fastest_using(steps: u64, memory: f64, costs: RevolveCosts) -> (Revolve, f64) {
        let candidates = [1, costs.time_block, 2 * costs.time_block].map(|shortest| {
            let candidate = Revolve::with_shortest_stretch(steps, memory, shortest, costs);
            let seconds = candidate.seconds();
            (candidate, seconds)
        });
        let fastest = candidates
            .into_iter()
            .min_by(|(_, a), (_, b)| a.total_cmp(b));
        fastest.expect("there are three")
    }

    /// Stores no checkpoint that would leave the tape less than `shortest` steps, other than the first.
    fn with_shortest_stretch(
        steps: u64,
        memory: f64,
        shortest: u64,
        costs: RevolveCosts,
    ) -> Revolve {
        let fitting =
            (memory - shortest as f64 * costs.tape_bytes) / costs.checkpoint_bytes.max(1.0);
        let useful = steps.div_ceil(shortest) as usize;
        let mut revolve = Revolve {
            costs,
            memory,
            most_checkpoints: (fitting as usize).min(useful).max(1),
            reach: Vec::new(),
            unplanned: Vec::new(),
            planned: Vec::new(),
        };
        if steps as f64 * costs.tape_bytes <= memory {
            revolve.planned.push(RevolveAction::Reverse(steps));
            return revolve;
        }
        revolve.tabulate_reach(steps);
        revolve.unplanned.push(0..steps);
        revolve.plan_from_top();
        revolve.planned.push(RevolveAction::Store);
        revolve
    }

    /// Adds rows until one reaches `steps`.
    ///
    /// The next checkpoint cuts the steps in two. Those before it have used up one repeat, and those after it one
    /// level: `reach[r][level] = reach[r - 1][level] + reach[r][level + 1]`. With stretches of 1, this is Pascal's
    /// triangle.
    fn tabulate_reach(&mut self, steps: u64) {
        let levels = self.most_checkpoints;
        let mut row: Vec<_> = (0..levels).map(|level| self.stretch(level)).collect();
        self.reach.push(row.clone());
        while levels > 1 && row[0] < steps {
            // After the last level there is no checkpoint, only one more stretch.
            let mut after = self.stretch(levels - 1);
            for reach in row.iter_mut().rev() {
                *reach = reach.saturating_add(after);
                after = *reach;
            }
            self.reach.push(row.clone());
        }
    }

    /// The steps whose tape fits beside `level + 1` checkpoints, in whole time blocks if there is room for some.
    fn stretch(&self, level: usize) -> u64 {
        let free = self.memory - (level + 1) as f64 * self.costs.checkpoint_bytes;
        let most = ((free / self.costs.tape_bytes) as u64).max(1);
        let block = self.costs.time_block;
        if most >= 4 * block {
            most / block * block
        } else {
            most
        }
    }

    /// Of `steps` from the checkpoint at `level`, how many to advance over before the next checkpoint or the last
    /// stretch.
    fn steps_to_advance(&self, level: usize, steps: u64) -> u64 {
        let stretch = self.stretch(level);
        if steps <= stretch {
            return 0;
        }
        let wants_checkpoint = level + 1 < self.most_checkpoints && steps > 2 * stretch;
        match self.reach.iter().position(|row| row[level] >= steps) {
            Some(repeats) if wants_checkpoint => {
                // Go as far as one repeat less can reverse, but leave the next level at least what it can do with as
                // few.
                let fewer = &self.reach[repeats - 1];
                fewer[level].min(steps - fewer[level + 1].min(steps - 1))
            }
            _ => steps - stretch,
        }
    }

    /// Plans up to the next `Reverse`, for when the state is that of the checkpoint on top.
    fn plan_from_top(&mut self) {
        let level = self.unplanned.len() - 1;
        let Range { start, end } = self.unplanned[level];
        let advanced = self.steps_to_advance(level, end - start);
        let middle = start + advanced;
        self.unplanned[level].end = middle;
        if end - middle > self.stretch(level) {
            self.unplanned.push(middle..end);
            self.plan_from_top();
            self.planned.push(RevolveAction::Store);
        } else {
            self.planned.push(RevolveAction::Reverse(end - middle));
        }
        if advanced > 0 {
            self.planned.push(RevolveAction::Advance(advanced));
        }
    }

    /// The time of all actions, without what every schedule spends on taping each step and on its adjoint.
    fn seconds(&self) -> f64 {
        let costs = self.costs;
        let copy_seconds = costs.checkpoint_bytes * costs.copy_seconds_a_byte;
        let mut seconds = 0.0;
        let mut checkpoints = 0.0;
        let mut peak_bytes = 0.0f64;
        for action in self.clone() {
            match action {
                RevolveAction::Store => {
                    seconds += copy_seconds;
                    checkpoints += 1.0;
                }
                RevolveAction::Restore(_) => seconds += copy_seconds,
                RevolveAction::Discard => checkpoints -= 1.0,
                RevolveAction::Advance(steps) => {
                    seconds += steps as f64 * costs.step_seconds + costs.stretch_seconds;
                }
                RevolveAction::Reverse(steps) => {
                    seconds += 2.0 * costs.stretch_seconds;
                    let bytes =
                        checkpoints * costs.checkpoint_bytes + steps as f64 * costs.tape_bytes;
                    peak_bytes = peak_bytes.max(bytes);
                }
            }
        }
        seconds + peak_bytes * costs.first_use_seconds_a_byte
    }
}

impl Iterator for Revolve {
    type Item = RevolveAction;

    fn next(&mut self) -> Option<RevolveAction> {
        if let Some(action) = self.planned.pop() {
            return Some(action);
        }
        let steps = self.unplanned.last()?.clone();
        if steps.is_empty() {
            self.unplanned.pop();
            return Some(RevolveAction::Discard);
        }
        self.plan_from_top();
        Some(RevolveAction::Restore(steps.start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn costs(checkpoint_bytes: f64, tape_bytes: f64, time_block: u64) -> RevolveCosts {
        RevolveCosts {
            checkpoint_bytes,
            tape_bytes,
            time_block,
            step_seconds: 1.0,
            stretch_seconds: 0.0,
            copy_seconds_a_byte: 0.0,
            first_use_seconds_a_byte: 0.0,
        }
    }

    /// Checks the actions, and gives the steps that are done without taping.
    fn follow(steps: u64, budget: f64, costs: RevolveCosts) -> u64 {
        let mut now = 0;
        let mut unreversed = steps;
        let mut stack = Vec::new();
        let mut advanced = 0;
        for action in Revolve::new(steps, budget, costs) {
            match action {
                RevolveAction::Store => stack.push(now),
                RevolveAction::Restore(step) => {
                    assert_eq!(stack.last(), Some(&step));
                    now = step;
                }
                RevolveAction::Discard => assert!(stack.pop().is_some()),
                RevolveAction::Advance(count) => {
                    now += count;
                    advanced += count;
                }
                RevolveAction::Reverse(count) => {
                    let checkpoints = stack.len() as f64 * costs.checkpoint_bytes;
                    assert!(checkpoints + count as f64 * costs.tape_bytes <= budget);
                    assert_eq!(now + count, unreversed);
                    unreversed = now;
                    now += count;
                }
            }
        }
        assert_eq!((unreversed, stack.len()), (0, 0));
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
