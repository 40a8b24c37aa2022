//! Why a call to a cloud did not work, in the terms that decide what may be done next.

use std::error::Error;
use std::fmt::Display;

use crate::model::Time;
use crate::model::api::LaunchError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// A right is missing.
    Denied,
    /// The cloud said no for another reason, and would again.
    Refused,
    /// It was turned away for now, as by throttling, or was never sent.
    Unavailable,
    /// The cloud had an error of its own. It may have acted on the call, but is done with it.
    Failed,
    /// Nothing tells what became of the call, and it may still be at work.
    Unknown,
}

impl ErrorClass {
    /// What the HTTP status alone tells. A server error may be a proxy's, which gave up while the cloud goes on.
    pub fn of_status(status: u16) -> Self {
        match status {
            429 => Self::Unavailable,
            408 => Self::Unknown,
            400..500 => Self::Refused,
            _ => Self::Unknown,
        }
    }

    /// Of a call that got no answer. If it never had a connection, none of it was sent.
    pub fn of_silence(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| (*error).source());
        let is_unsent = causes
            .any(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|it| it.is_connect()));
        if is_unsent { Self::Unavailable } else { Self::Unknown }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{action}: {code}: {message}")]
pub struct CallError {
    /// As the cloud's rights name it.
    pub action: &'static str,
    pub code: String,
    pub message: String,
    pub class: ErrorClass,
}

impl CallError {
    pub fn unanswered(action: &'static str, cause: impl Display) -> Self {
        Self {
            action,
            code: "NoAnswer".into(),
            message: format!("{:.300}", cause.to_string()),
            class: ErrorClass::Unknown,
        }
    }

    pub fn not_found(action: &'static str, name: &str) -> Self {
        Self { action, code: "NotFound".into(), message: format!("{name} does not exist"), class: ErrorClass::Refused }
    }

    pub fn is_denial(&self) -> bool {
        self.class == ErrorClass::Denied
    }

    pub fn warning(&self) -> String {
        match self.is_denial() {
            true => format!("the right {} is missing", self.action),
            false => format!("{:.300}", self.to_string()),
        }
    }

    /// Asking again would not help.
    pub fn is_final(&self) -> bool {
        matches!(self.class, ErrorClass::Denied | ErrorClass::Refused)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// Nothing was written: the group is not as the plan saw it, or the right to write was gone.
    #[error("not written: {0}")]
    Stale(String),
    /// Nothing was written, and asking again would not help.
    #[error("{code}: {message}")]
    Refused { code: String, message: String, lacks_right: bool },
    /// Nothing was written, but a later try may work.
    #[error("not written yet: {0}")]
    Unavailable(String),
    /// It may have been written, but the cloud is done with it.
    #[error("the cloud failed: {0}")]
    Failed(String),
    /// It may have been written, or may yet be.
    #[error("no answer: {0}")]
    Unknown(String),
}

impl WriteError {
    /// A refusal gets the same code as a failed launch with that cause.
    pub fn of_resize(error: CallError) -> Self {
        if error.class != ErrorClass::Refused {
            return error.into();
        }
        let LaunchError { code, message, .. } = launch_failure(&error.code, &error.message, None);
        Self::Refused { code: code.to_string(), message: message.to_string(), lacks_right: false }
    }
}

impl From<CallError> for WriteError {
    fn from(CallError { code, message, class, .. }: CallError) -> Self {
        match class {
            ErrorClass::Denied | ErrorClass::Refused => {
                Self::Refused { code, message, lacks_right: class == ErrorClass::Denied }
            }
            ErrorClass::Unavailable => Self::Unavailable(format!("{code}: {message}")),
            ErrorClass::Failed => Self::Failed(format!("{code}: {message}")),
            ErrorClass::Unknown => Self::Unknown(format!("{code}: {message}")),
        }
    }
}

/// The class of a failed launch, from the cloud's own code and message.
pub fn failure_code(words: &str) -> &'static str {
    let words = words.to_lowercase();
    let classes: [(&str, &[&str]); 3] = [
        ("QuotaExceeded", &["quota", "limitexceeded", "vcpu limit", "countexceeded", "count exceeded"]),
        (
            "OutOfAddresses",
            &["freeaddresses", "free addresses", "subnetisfull", "insufficientsubnetsize", "ip_space_exhausted"],
        ),
        (
            "OutOfCapacity",
            &[
                "insufficient",
                "not have sufficient",
                "no spot capacity",
                "unfulfillable",
                "allocationfailed",
                "overconstrained",
                "skunotavailable",
                "resource_pool_exhausted",
            ],
        ),
    ];
    let class = classes.iter().find(|(_, signs)| signs.iter().any(|sign| words.contains(sign)));
    class.map_or("LaunchFailed", |class| class.0)
}

pub fn launch_failure(code: &str, message: &str, at: Option<Time>) -> LaunchError {
    let words = format!("{code}: {message}");
    LaunchError { code: failure_code(&words).into(), message: format!("{words:.300}").into(), at, zones: Vec::new() }
}
