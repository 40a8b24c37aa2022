//! Listens for a cloud's word that machines will end, for as long as this replica leads.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::actuator::context::Context;

const LEASE_POLL: Duration = Duration::from_millis(250);

/// Never returns. A standby does not listen, since it would take messages from the leader.
pub async fn listen(context: &Context, news: &Notify) {
    let await_leading = async |wanted: bool| {
        while context.leadership.term().is_ok() != wanted {
            sleep(LEASE_POLL).await;
        }
    };
    loop {
        await_leading(true).await;
        tokio::select! {
            biased;
            () = await_leading(false) => {}
            () = context.provider.listen(news) => {}
        }
    }
}
