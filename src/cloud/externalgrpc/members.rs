//! A group's size and its instances.

use super::client::Client;
use super::messages::{self, CREATING, DELETING, GroupRequest, NodesResponse, OUT_OF_RESOURCES, TargetSizeResponse};
use crate::cloud::CloudGroup;
use crate::cloud::error::{CallError, launch_failure};
use crate::model::api::{Instance, InstanceState};

pub struct Members {
    target: i32,
    instances: Vec<messages::Instance>,
}

impl Members {
    pub async fn read(client: &Client, id: &str) -> Result<Self, CallError> {
        let request = GroupRequest { id: id.into() };
        let (size, nodes): (TargetSizeResponse, NodesResponse) = tokio::try_join!(
            client.call("NodeGroupTargetSize", request.clone()),
            client.call("NodeGroupNodes", request)
        )?;
        Ok(Self { target: size.target_size, instances: nodes.instances })
    }

    pub fn fill(&self, group: &mut CloudGroup) {
        group.spec.target_size = Some(self.target.into());
        for instance in &self.instances {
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
