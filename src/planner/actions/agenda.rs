//! What the caller is to do and to be told, and when it should ask again.

use crate::model::api::{Action, ActionCode, Call, Event, Plan};
use crate::model::state::Digest;
use crate::model::{Text, Time};

/// A step that is waited for is looked at again after this share of the time that it has taken so far.
const POLL_SHARE: f64 = 0.1;
const SHORTEST_POLL: f64 = 0.1;
const LONGEST_POLL: f64 = 5.0;

/// By then a call has mostly ended, and the step that waits for it can be taken.
pub const AFTER_A_WRITE: f64 = 2.0;

pub struct Agenda {
    now: Time,
    /// The time of the request's state, which rises with every action that is remembered.
    epoch: Time,
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    pub ask_again_seconds: f64,
}

impl Agenda {
    pub fn new(now: Time, epoch: Time, events: Vec<Event>) -> Self {
        Self { now, epoch, actions: Vec::new(), events, ask_again_seconds: Plan::AT_REST_SECONDS }
    }

    /// Returns the action's ID. It does not depend on the clock, so a request that is repeated gets the same.
    pub fn add(&mut self, call: Call, code: ActionCode, message: String) -> Text {
        let subject = serde_json::to_string(&call).unwrap_or_default();
        let id = Text::from(Digest::of(&format!("{} {subject}", self.epoch.unix_millis())).to_string());
        self.actions.push(Action { id: id.clone(), call, code, message });
        id
    }

    /// For a call that is asked for again, so that the result of either try counts.
    pub fn repeat(&mut self, id: &Text, call: Call, code: ActionCode, message: String) -> Text {
        self.actions.push(Action { id: id.clone(), call, code, message });
        id.clone()
    }

    pub fn ask_within(&mut self, seconds: f64) {
        self.ask_again_seconds = self.ask_again_seconds.min(seconds.max(SHORTEST_POLL));
    }

    pub fn ask_at(&mut self, time: Time) {
        self.ask_within(seconds_between(self.now, time));
    }

    /// For something that only a later snapshot can show, and that has been waited for since then.
    pub fn poll(&mut self, since: Time) {
        let tenths = (10.0 * POLL_SHARE * seconds_between(since, self.now)).round();
        self.ask_within((tenths / 10.0).min(LONGEST_POLL));
    }
}

fn seconds_between(earlier: Time, later: Time) -> f64 {
    later.unix_millis().saturating_sub(earlier.unix_millis()) as f64 / 1000.0
}
