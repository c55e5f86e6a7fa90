//! How a request to the API server fails.

use std::time::Duration;

use super::connect::with_hint;
use super::wire::{DecodeError, model};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{0}")]
    Transport(String),
    #[error("no answer from the API server for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("the watch has not caught up with the cluster")]
    Behind,
    #[error("{message} (HTTP {code})")]
    Status {
        code: u16,
        /// Empty unless the API server itself answered.
        reason: String,
        message: String,
        retry_after: Option<Duration>,
    },
    #[error("unreadable answer: {0}")]
    Decode(#[from] DecodeError),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    /// A bare 404 can come from a proxy, and then says nothing about the object.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { reason, .. } if reason == "NotFound")
    }

    pub fn retry_after(&self) -> Duration {
        if let Self::Status { retry_after: Some(delay), .. } = self { *delay } else { Duration::ZERO }
    }

    /// The `outcome` label of the request counter.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Transport(_) => "connection_error",
            Self::Silent(_) | Self::Behind => "timeout",
            Self::Decode(_) => "unreadable",
            Self::Status { code: 401, .. } => "unauthorized",
            Self::Status { code: 403, .. } => "forbidden",
            Self::Status { code: 404, .. } => "not_found",
            Self::Status { code: 410, .. } => "expired",
            Self::Status { code: 429, .. } => "throttled",
            Self::Status { code: 500.., .. } => "server_error",
            Self::Status { .. } => "rejected",
        }
    }
}

impl From<model::Status> for ApiError {
    fn from(status: model::Status) -> Self {
        let model::Status { code, reason, message } = status;
        Self::Status { code: code.try_into().unwrap_or(500), reason, message, retry_after: None }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let chain = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let root = chain().last().map(ToString::to_string).unwrap_or_default();
        // These errors quote what an `auth-provider` answered, which may be the credential.
        let about_credentials =
            matches!(error, kube::Error::Auth(_)) || chain().any(|e| e.is::<kube::client::AuthError>());
        Self::Transport(if about_credentials {
            "cannot get credentials: check the kubeconfig's auth-provider or token".into()
        } else {
            with_hint(root)
        })
    }
}
