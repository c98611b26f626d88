//! Our own emitter of AVX2 and AVX-512 row functions, since Cranelift has no vectors above 128 bits.
//!
//! | Files | Job |
//! |---|---|
//! | `rows`, `row_ends` | The loops of a row function, and the masks of a row's ends |
//! | `select`, `opcodes` | The instructions for each operation |
//! | `addresses` | Operands in memory, and the pointers of streams |
//! | `narrow`, `gather` | Elements that are narrower than the lanes, and reads at computed indices |
//! | `rare`, `preload` | The paths that lie after the loops |
//! | `emitter`, `frame` | The emitter's state, and the row function's |
//! | `assembler`, `machine_code` | Bytes, and their listing |

mod addresses;
mod assembler;
mod emitter;
mod frame;
mod gather;
mod machine_code;
mod narrow;
mod opcodes;
mod preload;
mod rare;
mod row_ends;
mod rows;
mod select;

pub use machine_code::MachineCode;
pub use rows::emit;
