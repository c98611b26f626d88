//! What a verifier reports. A violation is a bug in the pass before it, never in the user's program.

pub type Verdict = Result<(), String>;

/// Returns a violation, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    }};
}

pub(crate) use ensure;

/// In a debug build, panics with the name of the pass unless `verify` finds nothing.
pub fn verify_after(pass: &str, verify: impl FnOnce() -> Verdict) {
    if cfg!(debug_assertions)
        && let Err(violation) = verify()
    {
        panic!("after {pass}: {violation}");
    }
}
