//! What a plan asks the caller to do, and what the caller says became of it.

use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::{ActionCode, EventCode};
use crate::model::Text;
use crate::model::k8s::Taint;
use crate::model::read::{Scalar, Token};

/// One call to a cloud or to the API server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Action {
    pub id: Text,
    #[serde(flatten)]
    pub call: Call,
    pub code: ActionCode,
    pub message: String,
}

/// `docs/integrating.md` says how to make each call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Call {
    Resize {
        node_group: Text,
        from: i64,
        to: i64,
    },
    Terminate {
        node_group: Text,
        #[serde(rename = "providerID", default, skip_serializing_if = "Option::is_none")]
        provider_id: Option<Text>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<Text>,
        keep_target: bool,
    },
    Taint {
        node: Text,
        taint: Taint,
    },
    Untaint {
        node: Text,
        taint: Taint,
    },
    Evict {
        pod: String,
        node: Text,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        uid: Option<Text>,
        grace_period_seconds: i64,
    },
    Nominate {
        pod: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<Text>,
    },
    SetDeletionCost {
        pod: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        uid: Option<Text>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cost: Option<i32>,
    },
    UpdateStatus {
        object: serde_json::Value,
    },
    /// Of a later release.
    #[serde(other)]
    Unknown,
}

/// One call to a cloud or to the API server. Each `kind` has only the fields that name it.
// One flat object, so that a generated client still reads a kind that comes later.
#[derive(ToSchema)]
#[schema(as = Action, rename_all = "camelCase")]
#[expect(dead_code, reason = "it only describes the JSON")]
struct ActionSchema {
    /// Report the result under it. The same request gives the same IDs.
    id: Text,
    /// An open set. Report an action of a kind that you do not know as `skipped`.
    #[schema(examples(
        "resize",
        "terminate",
        "taint",
        "untaint",
        "evict",
        "nominate",
        "setDeletionCost",
        "updateStatus"
    ))]
    kind: Text,
    code: ActionCode,
    /// Why it is to be done.
    message: String,
    /// Of `resize` and `terminate`.
    node_group: Option<Text>,
    /// Of `resize`: the size that the group must still have.
    from: Option<i64>,
    /// Of `resize`: the size to set. It is never below the group's members.
    to: Option<i64>,
    /// Of `terminate`: the instance to end, unless it is known only by its `node`.
    #[schema(rename = "providerID")]
    provider_id: Option<Text>,
    /// Of `terminate`: leave the group's size, so that the cloud launches another. Otherwise lower it by one.
    keep_target: Option<bool>,
    /// Of `taint`, `untaint`, `evict`, and a drained node's `terminate`. A `nominate` without it clears the nomination.
    node: Option<Text>,
    /// Of `taint` and `untaint`. The Node has at most one with that key.
    taint: Option<Taint>,
    /// Of `evict`, `nominate` and `setDeletionCost`: `namespace/name`.
    pod: Option<String>,
    /// Of `evict` and `setDeletionCost`: the call's precondition, if the pod has a UID.
    uid: Option<Text>,
    /// Of `evict`.
    grace_period_seconds: Option<i64>,
    /// Of `setDeletionCost`. Without it, the cost is cleared.
    cost: Option<i32>,
    /// Of `updateStatus`: a ProvisioningRequest's or a CapacityBuffer's `kind`, `metadata` and new `status`.
    #[schema(value_type = Option<Object>)]
    object: Option<serde_json::Value>,
}

impl PartialSchema for Action {
    fn schema() -> RefOr<Schema> {
        ActionSchema::schema()
    }
}

impl ToSchema for Action {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        ActionSchema::schemas(schemas);
    }
}

strict! {
    /// What became of an action. Send none for as long as it may still take effect, as after a time-out.
    struct ActionResult required {
        id "id": Text,
        outcome "outcome": Outcome,
    } {
        /// Of a failure. `Unavailable`: it was throttled or never sent. `InternalError`: the cloud may have done it, but
        /// will not later. `Forbidden`: a right is missing. Any other is shown to people.
        code "code": Text,
        message "message": Text,
    }
}

impl ActionResult {
    pub const UNAVAILABLE: &str = "Unavailable";
    pub const INTERNAL_ERROR: &str = "InternalError";
    pub const FORBIDDEN: &str = "Forbidden";

    pub fn new(id: &Text, outcome: Outcome) -> Self {
        Self { id: id.clone(), outcome, ..Self::default() }
    }

    pub fn failed(id: &Text, code: &str, message: &str) -> Self {
        Self { code: code.into(), message: format!("{message:.300}").into(), ..Self::new(id, Outcome::Failed) }
    }
}

/// `done`: the call was accepted. `failed`: it was refused. `skipped`: it was not made.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Done,
    Failed,
    #[default]
    Skipped,
}

impl Scalar for Outcome {
    const EXPECTED: &str = "done, failed or skipped";

    fn from_token(token: Token) -> Result<Self, String> {
        match &*token.text() {
            "done" => Ok(Self::Done),
            "failed" => Ok(Self::Failed),
            "skipped" => Ok(Self::Skipped),
            other => Err(format!("unknown outcome {other:?}; expected {}", Self::EXPECTED)),
        }
    }
}

/// Something that has happened since the plan whose `state` was sent. It is told once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    pub code: EventCode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_group: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// Of `NodeJoined`: the time since the group was resized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<i64>,
    /// Of `ReplacementStarted` and `ReplacementFailed`: what the replacement is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<ActionCode>,
    pub message: String,
}

impl Event {
    pub(crate) fn new(code: EventCode, message: String) -> Self {
        Self { code, node_group: None, node: None, pod: None, seconds: None, reason: None, message }
    }
}
