//! The ways in which a computation can fail.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A fault in the user's input. The message says what, where, and how to mend it.
    #[error("{0}")]
    Input(String),
    /// Rates that are invalid, or past a limit. A search or a sampler steps back and goes on.
    #[error("{0}")]
    OutOfRange(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;
