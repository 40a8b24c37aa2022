//! What is to be solved: the demands that need a place, and what the groups can supply at what price.

mod definition;
mod demand;
mod eligibility;
pub mod fingerprints;
mod in_vain;
mod limits;
mod rank;
mod rates;
mod size;
mod supply;

pub use definition::{ExistingRoom, Problem};
pub use demand::{Demand, DemandId, InVain, least_request};
pub use eligibility::Eligibility;
pub use in_vain::{bar_groups_tried_in_vain, in_vain_records};
pub use limits::{cores, gpus_of_kind};
pub use rank::{Level, Rank};
pub use rates::Rates;
pub use size::{Resource, Size};
pub use supply::{Class, Supply, too_many_nodes};
