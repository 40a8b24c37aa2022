//! One write to the cloud: a resize, or a terminate after a last look.

use std::sync::Arc;

use async_trait::async_trait;

use super::last_look;
use crate::actuator::context::Context;
use crate::cloud::{self, AfterTerminate, Permit, WriteError};
use crate::model::api::{Action, ActionResult, Call, NodeGroup, Outcome, Snapshot};
use crate::model::k8s::Node;
use crate::model::state::{Change, SENDING};
use crate::model::{Text, Time};

pub struct CloudCall {
    pub action: Action,
    pub group: Text,
    pub change: Change,
    /// Of the instance to end.
    pub node: Option<Arc<Node>>,
    /// What the plan was made for.
    pub snapshot: Arc<Snapshot>,
}

impl CloudCall {
    /// `None` for an action of another kind.
    pub fn of(action: &Action, snapshot: &Arc<Snapshot>) -> Option<Self> {
        let (group, change, node) = match action.call.clone() {
            Call::Resize { node_group, from, to } => (node_group, Change::Resize { from, to }, None),
            Call::Terminate { node_group, provider_id, node, keep_target } => {
                let from = snapshot.group(&node_group)?.target_size?;
                let (instance, has_node) = (provider_id?, node.is_some());
                (node_group, Change::Terminate { instance, from, keeps_target: keep_target, has_node }, node)
            }
            _ => return None,
        };
        let node = node.and_then(|name| snapshot.nodes.iter().find(|node| *node.name() == name).cloned());
        Some(Self { action: action.clone(), group, change, node, snapshot: snapshot.clone() })
    }

    pub fn spec(&self) -> Option<&NodeGroup> {
        self.snapshot.group(&self.group)
    }

    /// `first_tried_at` is the same for every try of one resize.
    pub async fn send(&self, context: &Context, term: u64, first_tried_at: Time) -> Result<(), WriteError> {
        let change = match &self.change {
            &Change::Resize { from, to } => cloud::Change::Resize { from, to, decided_at: first_tried_at },
            Change::Terminate { instance, keeps_target, .. } => {
                let after = AfterTerminate::from_keeps_target(*keeps_target);
                cloud::Change::Terminate { instance, node: self.node.as_ref().map(|node| node.name().as_str()), after }
            }
        };
        cloud::write(&*context.provider, &self.group, change, &LastMoment { call: self, context, term }).await
    }

    /// `None` while the write may still land.
    pub fn result(&self, answer: &Result<(), WriteError>) -> Option<ActionResult> {
        let id = &self.action.id;
        let Err(error) = answer else { return Some(ActionResult::new(id, Outcome::Done)) };
        let failed = |code: &str| Some(ActionResult::failed(id, code, &error.to_string()));
        match (error, &self.change) {
            (WriteError::Stale(_), _) => Some(ActionResult::new(id, Outcome::Skipped)),
            (WriteError::Refused { code, message, .. }, Change::Resize { .. }) => {
                Some(ActionResult::failed(id, code, message))
            }
            (WriteError::Refused { lacks_right: true, .. }, _) => failed(ActionResult::FORBIDDEN),
            (WriteError::Refused { code, .. }, _) => failed(code),
            (WriteError::Unavailable(_), _) => failed(ActionResult::UNAVAILABLE),
            (WriteError::Failed(_), _) => failed(ActionResult::INTERNAL_ERROR),
            (WriteError::Unknown(_), _) => None,
        }
    }
}

struct LastMoment<'a> {
    call: &'a CloudCall,
    context: &'a Context,
    term: u64,
}

#[async_trait]
impl Permit for LastMoment<'_> {
    async fn check(&self) -> Result<(), WriteError> {
        let Self { call, context, term } = *self;
        match (&call.change, &call.node) {
            (Change::Resize { .. }, _) => {}
            (Change::Terminate { .. }, Some(node)) => drop(last_look::at_drained_node(context, node, &[]).await?),
            (Change::Terminate { instance, .. }, None) => {
                last_look::for_a_node(context, instance, &call.snapshot).await?
            }
        }
        context.check_may_write(term)?;
        if call.snapshot.now.is_none_or(|planned_at| context.now() >= planned_at.plus(SENDING)) {
            // The planner would take it for lost while it could still land.
            return Err(WriteError::Unavailable("the checks before it took too long, so it is planned again".into()));
        }
        Ok(())
    }
}
