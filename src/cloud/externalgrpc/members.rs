//! A group's size and its instances.

use super::client::Client;
use super::messages::{self, CREATING, DELETING, GroupRequest, NodesResponse, OUT_OF_RESOURCES, TargetSizeResponse};
use crate::cloud::CloudGroup;
use crate::cloud::error::{CallError, launch_failure};
use crate::model::api::{Instance, InstanceState};

pub async fn read_target(client: &Client, id: &str) -> Result<i64, CallError> {
    let size: TargetSizeResponse = client.call("NodeGroupTargetSize", GroupRequest { id: id.into() }).await?;
    Ok(size.target_size.into())
}

pub struct Members(Vec<messages::Instance>);

impl Members {
    pub async fn read(client: &Client, id: &str) -> Result<Self, CallError> {
        let nodes: NodesResponse = client.call("NodeGroupNodes", GroupRequest { id: id.into() }).await?;
        Ok(Self(nodes.instances))
    }

    pub fn fill(&self, group: &mut CloudGroup) {
        for instance in &self.0 {
            let status = instance.status.clone().unwrap_or_default();
            let state = match (status.state, status.error.filter(|error| !error.code.is_empty())) {
                (CREATING, Some(error)) => {
                    let mut failure = launch_failure(&error.code, &error.message, None);
                    if error.class == OUT_OF_RESOURCES && failure.code == "LaunchFailed" {
                        failure.code = "OutOfCapacity".into();
                    }
                    group.note_launch_error(failure);
                    InstanceState::Failed
                }
                (CREATING, None) => InstanceState::Pending,
                (DELETING, _) => InstanceState::Terminating,
                _ => InstanceState::Running,
            };
            group.spec.instances.push(Instance {
                provider_id: instance.id.as_str().into(),
                state,
                ..Instance::default()
            });
        }
        group.spec.instances.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
    }
}
