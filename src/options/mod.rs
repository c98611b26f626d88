//! What a caller tells the library: a program's text, the options, the machine and the ranks.

pub(crate) mod choices;
pub(crate) mod element;
pub(crate) mod knobs;
pub(crate) mod machine;
pub(crate) mod ranks;
pub(crate) mod settings;
pub(crate) mod source;
pub(crate) mod spelling;
