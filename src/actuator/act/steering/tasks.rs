//! The two tasks that steer, beside the loop.

use super::{nominate, replan};
use crate::actuator::context::Context;

pub async fn run(context: &Context) {
    tokio::join!(nominate::run(context), replan::run(context));
}
