//! What the actuator must remember across a crash, kept in a ConfigMap. See `docs/actuator.md` for the format.

mod digest;
mod records;
mod store;

pub use digest::{Digest, Timers};
pub use records::{Ending, FailureRecord, GroupRecord, Journal, RETRYING, SENDING, SETTLING, Unanswered, Write};
pub use store::{NAME, Store};
