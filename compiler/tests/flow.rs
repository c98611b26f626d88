//! Which statements share a segment: splices between passes, assignments that sink, and shortcuts for the usual step.

use stencilc_compiler::arithmetic::{ArithmeticMode, fix};
use stencilc_compiler::check::{Overrides, check};
use stencilc_compiler::flow::{Segment, cut};

const FIELDS: &str = "grid y = 9, x = 9  field u  field r = 1  field p = 1  scalar rr = 1";

/// One pass of conjugate gradients, which stores its product. `$` is a place for a test.
const PASS: &str = "
    field w = -laplace(p, 1)
    let alpha = rr / sum(p * w)
    u += alpha * p
    r -= alpha * w
    let next = sum(r^2)
    $
    p = r + next / rr * p
    rr = next";

fn segments_of(rest: &str) -> Vec<Segment> {
    let source = format!("{FIELDS}\n{rest}");
    let program = check(&source, &Overrides::default()).unwrap().program;
    let mode = ArithmeticMode {
        strict: false,
        fma: true,
    };
    cut(&fix(program, mode), false).1
}

/// For each segment, the field that each operation assigns, or `+` for a reduction.
fn outline(rest: &str) -> Vec<String> {
    let mut outlines = Vec::new();
    for segment in segments_of(rest) {
        let mut names = Vec::new();
        for operation in &segment.operations {
            names.push(match operation.target() {
                Some(field) => segment.fields[field].name.as_str(),
                None => "+",
            });
        }
        outlines.push(names.join(" "));
    }
    outlines
}

fn pass(test: &str) -> String {
    PASS.replace('$', test)
}

#[test]
fn conjugate_gradients_update_the_solution_with_the_direction_and_go_on_to_the_product() {
    let spliced = ["w +", "r +", "u p", "u p w +"];
    let pass = pass("");
    assert_eq!(outline(&format!("step {{ {pass} }}")), spliced);
    let in_a_loop = format!("steps 1  step {{ for _ in 0..99 {{ {pass}  until rr < 1e-9 }} }}");
    assert_eq!(outline(&in_a_loop), spliced);
    assert_eq!(
        outline(&format!("steps 1  step {{ {pass} }}")),
        spliced[..3]
    );
}

#[test]
fn nothing_sinks_past_an_until() {
    let pass = pass("until next < 1e-9");
    assert_eq!(
        outline(&format!("step {{ for _ in 0..99 {{ {pass} }} }}")),
        ["w +", "u r +", "p", "p w +"]
    );
}

#[test]
fn an_assignment_stays_if_its_value_is_needed_or_its_operand_goes() {
    let with = |first: &str| outline(&format!("steps 1  step {{ {first}  p *= sum(r) }}"));
    assert_eq!(with("u += p"), ["+", "u p"]);
    assert_eq!(with("u += p  r += u"), ["u r +", "p"]);
    assert_eq!(with("u += p  p = r"), ["u p +", "p"]);
    assert_eq!(with("u += p[x+1]"), ["u +", "p"]);
    assert_eq!(with("u += exp(p)  r += exp(p)"), ["u r +", "p"]);
}

#[test]
fn set_up_work_does_not_hide_the_first_segment() {
    assert_eq!(
        outline("step { if t == 0 { r = 2 }  u /= max(u) }"),
        ["r", "+", "u", "u +"]
    );
}

#[test]
fn a_last_segment_with_a_result_or_a_table_over_time_is_not_put_off() {
    assert_eq!(outline("step { u /= max(u)  rr = sum(u) }"), ["+", "u +"]);
    assert_eq!(
        outline("field w[t, x] = t * x  step { u += w / max(u) }"),
        ["+", "u"]
    );
}

#[test]
fn a_splice_takes_all_passes_of_a_loop_but_the_first_head_and_the_last_tail() {
    let passes = |test: &str| -> Vec<_> {
        let step = format!("step {{ for _ in 0..50 {{ {}  {test} }} }}", pass(""));
        let all = segments_of(&step).into_iter().map(|segment| segment.passes);
        all.map(|passes| (passes.most_in_a_step, passes.assumed_in_a_step))
            .collect()
    };
    assert_eq!(
        passes(""),
        [(1.0, 1.0), (50.0, 50.0), (1.0, 1.0), (49.0, 49.0)]
    );
    assert_eq!(
        passes("until rr < 1e-9"),
        [(1.0, 0.0), (50.0, 1.0), (1.0, 0.0), (49.0, 1.0)]
    );
}

#[test]
fn each_frequent_kind_of_step_gets_one_segment_and_all_are_weighed_by_their_steps() {
    let step = "steps 100  step {
        if t == 0 { u /= max(u) }
        u += r
        if t % 25 == 24 { r = 1 }
        if t >= 50 { p = u } else { r += p }
    }";
    assert_eq!(outline(step), ["+", "u", "u", "r", "p", "r", "u p", "u r"]);
    let mut steps = Vec::new();
    for Segment { passes, .. } in segments_of(step) {
        assert!(passes.is_certain);
        steps.push((passes.assumed_in_a_step * 100.0).round());
    }
    assert_eq!(steps, [1.0, 1.0, 5.0, 4.0, 2.0, 3.0, 48.0, 47.0]);
}

#[test]
fn a_shortcut_leaves_out_only_the_records_that_would_cut_it() {
    let step = "steps 100  step {
        u += r
        record total = sum(u) every 4
        record zonal = mean(u along x) every 20
        record spread = mean((u - mean(u))^2) every 40
    }";
    let shortcut = segments_of(step).pop().unwrap();
    assert_eq!(outline(step).last().unwrap(), "u +");
    assert!(shortcut.passes.repeats);
    assert_eq!(shortcut.passes.in_a_row, Some(19));
}

#[test]
fn steps_that_alternate_or_depend_on_values_get_no_shortcut() {
    let alternating = "step { if t % 2 == 0 { u += r } else { r += u } }";
    assert_eq!(outline(alternating), ["u", "r"]);
    assert_eq!(outline("step { u += r  if rr > t { r += u } }"), ["u", "r"]);
}
