//! The registers of each kind of code, and who gets them. The emitter encodes an allocation and the model counts one,
//! so neither needs the other.

pub mod allocate;
pub mod pointers;
