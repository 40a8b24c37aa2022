//! Sorts AWS's errors into the common classes.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_autoscaling::error::{DisplayErrorContext, ProvideErrorMetadata, SdkError};

use crate::cloud::error::{CallError, ErrorClass};

/// Parts of the codes with which AWS says "not now" under a status that usually means "no".
const PASSING_CODES: [&str; 5] = ["Throttl", "RequestLimitExceeded", "TooManyRequests", "InProgress", "Expired"];

/// Only an answer from AWS itself has a code.
pub fn of_answer(action: &'static str, status: u16, code: &str, message: &str) -> CallError {
    let class = match ErrorClass::of_status(status) {
        ErrorClass::Refused if code.starts_with("AccessDenied") || code == "UnauthorizedOperation" => {
            ErrorClass::Denied
        }
        ErrorClass::Refused if PASSING_CODES.iter().any(|part| code.contains(part)) => ErrorClass::Unavailable,
        ErrorClass::Unknown if !code.is_empty() => ErrorClass::Failed,
        class => class,
    };
    CallError { action, code: if code.is_empty() { "Error" } else { code }.into(), message: message.into(), class }
}

pub fn of_sdk<E: ProvideErrorMetadata + Error + 'static>(action: &'static str, error: &SdkError<E>) -> CallError {
    if let SdkError::ServiceError(answer) = error {
        let status = answer.raw().status().as_u16();
        return of_answer(action, status, error.code().unwrap_or_default(), error.message().unwrap_or_default());
    }
    let was_turned_away = error.raw_response().is_some_and(|answer| answer.status().is_client_error());
    let lacks_credentials =
        std::iter::successors(error.source(), |it| (*it).source()).any(|it| it.is::<CredentialsError>());
    let class = if was_turned_away || lacks_credentials || matches!(error, SdkError::ConstructionFailure(_)) {
        ErrorClass::Unavailable
    } else {
        ErrorClass::of_silence(error)
    };
    CallError { class, ..CallError::unanswered(action, DisplayErrorContext(error)) }
}
