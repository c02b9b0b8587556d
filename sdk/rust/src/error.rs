use std::time::Duration;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a handler did not finish. `?` on any standard error rejects the record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The record can never be handled.
    Reject(String),
    /// Nothing is wrong with the record: the whole batch is offered again later.
    RetryLater { reason: String, after: Option<Duration> },
}

impl Error {
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::Reject(reason.into())
    }

    pub fn retry_later(reason: impl Into<String>) -> Self {
        Self::RetryLater { reason: reason.into(), after: None }
    }

    /// Like [`Error::retry_later`], but not before `after` has passed.
    pub fn retry_after(reason: impl Into<String>, after: Duration) -> Self {
        Self::RetryLater { reason: reason.into(), after: Some(after) }
    }

    pub fn reason(&self) -> &str {
        let (Self::Reject(reason) | Self::RetryLater { reason, .. }) = self;
        reason
    }
}

impl<E: std::error::Error> From<E> for Error {
    #[cold]
    fn from(error: E) -> Self {
        Self::Reject(error.to_string())
    }
}
