//! The calls to SQS.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::cloud::aws::query::Query;
use crate::cloud::error::CallError;

pub const DELETE: &str = "sqs:DeleteMessage";
const RECEIVE: &str = "sqs:ReceiveMessage";
const FIND: &str = "sqs:GetQueueUrl";

/// Of a long poll. It must end well before the client's timeout.
const WAIT_SECONDS: u32 = 5;
/// How long a message that was received stays hidden, and so how long a new leader may be without it.
const HIDDEN_SECONDS: u32 = 5;

pub struct Queue {
    query: Arc<Query>,
    /// Or its URL, as the flag has it.
    pub name: String,
    url: OnceCell<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Message {
    pub body: String,
    receipt_handle: String,
}

impl Queue {
    pub fn new(query: Arc<Query>, name: String) -> Self {
        let url = OnceCell::new_with(name.contains("://").then(|| name.clone()));
        Self { query, name, url }
    }

    /// It only names the queue in a request. Each goes to the region's own endpoint.
    async fn url(&self) -> Result<&String, CallError> {
        let find = async || {
            let answer = self.query.call_json(FIND, &json!({"QueueName": self.name})).await?;
            answer["QueueUrl"].as_str().map(String::from).ok_or_else(|| CallError::unanswered(FIND, "it has no URL"))
        };
        self.url.get_or_try_init(find).await
    }

    pub async fn receive(&self) -> Result<Vec<Message>, CallError> {
        self.poll(WAIT_SECONDS, HIDDEN_SECONDS).await
    }

    /// It hides nothing from the leader.
    pub async fn try_reading(&self) -> Result<(), CallError> {
        self.poll(0, 0).await.map(drop)
    }

    async fn poll(&self, wait_seconds: u32, hidden_seconds: u32) -> Result<Vec<Message>, CallError> {
        let request = json!({
            "QueueUrl": self.url().await?,
            "MaxNumberOfMessages": 10,
            "WaitTimeSeconds": wait_seconds,
            "VisibilityTimeout": hidden_seconds,
        });
        let answer = self.query.call_json(RECEIVE, &request).await?;
        let messages = Option::deserialize(&answer["Messages"]).map_err(|it| CallError::unanswered(RECEIVE, it))?;
        Ok(messages.unwrap_or_default())
    }

    pub async fn delete(&self, message: &Message) -> Result<(), CallError> {
        let request = json!({"QueueUrl": self.url().await?, "ReceiptHandle": message.receipt_handle});
        self.query.call_json(DELETE, &request).await.map(drop)
    }
}
