//! `min` and `max`, which pass a NaN on as NumPy's do.

use super::builder::Value;
use crate::program::{Function, Op};

/// `min(a, 0)` or `max(a, 0)` in one operation, which gives -0 for -0.
pub fn with_zero<'a>(function: Function, a: Value<'a>, b: Value<'a>) -> Option<Value<'a>> {
    let op = match function {
        Function::Min => Op::Lesser,
        Function::Max => Op::Greater,
        _ => return None,
    };
    (b.constant() == Some(0.0)).then(|| b.with(op, a))
}

/// `min` or `max`. `Lesser` and `Greater` give their second operand on a tie or a NaN.
pub fn extreme<'a>(op: Op, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    match (a.constant(), b.constant()) {
        (Some(first), _) if !first.is_nan() => a.with(op, b),
        // The only tie that shows is that of the two zeros, and adding +0 turns -0 into +0.
        (_, Some(second)) if second.to_bits() == 0 => b.with(op, a) + 0.0,
        (_, Some(second)) if second.abs() > 0.0 => b.with(op, a),
        _ => a.with(op, b) | a.not_equal(a),
    }
}
