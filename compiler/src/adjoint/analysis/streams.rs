//! The tables whose adjoints are too large or too scattered to be kept until the end.
//!
//! Each backward step *streams* its part of such an adjoint: to the runtime, and on through the table's start value.
//!
//! | Table | Read | Its adjoint |
//! |---|---|---|
//! | Over `t` alone | Anywhere | Is handed on at once |
//! | Over a point set | By a source or a receiver | Is handed on at once, unless it must go on through a start value at other points |
//! | Any other over `t` | | Is a field that holds one row, and is handed on when the step ends |

use crate::program::{Dimension, Field, FieldId, Program, StartKind};

pub fn is_streamed(program: &Program, id: FieldId) -> bool {
    program.field(id).has(Dimension::Time) || streams_from_points(program, id)
}

/// Whether it has one number for each step, and needs no field for its adjoint.
pub fn is_time_series(field: &Field) -> bool {
    field.dimensions == [Dimension::Time]
}

/// Whether sources and receivers hand the adjoints of its reads on at once.
///
/// They could add to a field off the grid too, but that would end time blocks.
pub fn streams_from_points(program: &Program, id: FieldId) -> bool {
    let field = program.field(id);
    if field.point_set().is_none() {
        return is_time_series(field);
    }
    if !field.is_off_grid() {
        return true;
    }
    // The adjoint of what starts from an assigned field must wait for the start program, or it would go to the values
    // of some step. This is so for the copies of `forward/start_copies.rs` too.
    let changes = |id| program.field(id).point_set().is_some() && program.is_assigned(id);
    field.start_kind == StartKind::Plain
        && !changes(id)
        && !field
            .start
            .reads()
            .any(|(read, _)| changes(read.start_field()))
}
