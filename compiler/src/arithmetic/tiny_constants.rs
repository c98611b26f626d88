//! Keeps a denormal constant from counting as 0 in a kernel that flushes its operands.
//!
//! `1e-40 * u` in f32 is an ordinary number if `u` is large, and whoever writes `max(u, 1e-40)` wants something above
//! 0.

use super::builder::Value;
use super::extremes::extreme;
use super::format::two_to;
use crate::program::{Function, Op};

/// `None` unless `a` or `b` is a denormal constant, and flushing that would do more than lose a denormal.
pub fn apply<'a>(op: Op, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    if !is_denormal(a) && !is_denormal(b) {
        return None;
    }
    // The constant is made normal by a power of two, which is then taken out of the result. Both are exact.
    let up = two_to(a.format().fraction);
    let down = 1.0 / up;
    match op {
        Op::Mul if is_denormal(a) => Some((a * up) * b * down),
        Op::Mul => Some(a * (b * up) * down),
        Op::Div if is_denormal(a) => Some((a * up) / b * down),
        Op::Div => Some(a / (b * up) * up),
        Op::Less | Op::LessEqual | Op::Equal | Op::NotEqual => {
            Some(made_normal(a).with(op, made_normal(b)))
        }
        Op::Call(Function::Min) => Some(extreme(Op::Lesser, made_normal(a), made_normal(b))),
        Op::Call(Function::Max) => Some(extreme(Op::Greater, made_normal(a), made_normal(b))),
        _ => None,
    }
}

fn is_denormal(value: Value) -> bool {
    value
        .constant()
        .is_some_and(|constant| constant != 0.0 && constant.abs() < value.format().least)
}

/// The nearest normal number in place of a denormal constant. As a bound, that still lies between 0 and all the rest.
fn made_normal(value: Value) -> Value {
    if is_denormal(value) {
        value.sign_bit() | value.format().least
    } else {
        value
    }
}
