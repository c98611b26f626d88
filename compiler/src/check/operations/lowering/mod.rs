//! Gives an expression the form that a program has, once it is known where it is computed.
//!
//! | File | Job |
//! |---|---|
//! | `ready` | The passes, in order |
//! | `walk` | Takes an expression at a `place`, and so writes its deferred values out |
//! | `interpolation` | From an index to its neighbours, their weights and its check |
//! | `read` | From whole indices to a lookup, within its `limits` |
//! | `beyond` | The boundaries that ghost cells do not serve |
//! | `checks` | Follows which bad indices are used |
//! | `noise` | Gives random numbers the axes of their target |
//! | `precision` | Keeps the f32 parts of a statement in f32 where it is computed in f64 |
//! | `projection` | Stores the reductions that keep some axes |

mod beyond;
mod checks;
mod interpolation;
mod limits;
mod noise;
mod place;
mod precision;
mod projection;
mod read;
mod ready;
mod walk;
mod writer;

pub use self::projection::{count_points, store_reduction};
use super::gather::Ready;
use super::layers::Domain;
use crate::check::draft::ProgramDraft;
use crate::check::errors::CheckResult;
use crate::diagnostic::Span;
use crate::program::{FieldId, NodeId};

/// It may emit statements that the expression needs, but not its checks.
pub fn prepare(
    draft: &mut ProgramDraft,
    value: NodeId,
    domain: Domain,
    target: Option<FieldId>,
    span: Span,
) -> CheckResult<Ready> {
    ready::make_ready(
        draft,
        value,
        domain,
        target,
        projection::store_further,
        span,
    )
}
