//! scaleplan's own objects: the request and the response of `POST /v1/plan`.
//!
//! Later releases may add fields. So build a request's objects with `..Default::default()`, or read them from JSON.

mod caution;
mod codes;
mod consolidation;
mod group;
pub mod limits;
mod options;
mod plan;
mod scale_down;
mod scale_down_options;
mod snapshot;

pub use caution::{BoughtInVain, UnreadableObject};
pub use codes::{IgnoredCode, KeptCode, ReasonCode, TerminationCode, VerdictCode, WarningCode};
pub use consolidation::{
    Consolidation, ConsolidationOptions, ConsolidationState, NodeBackoff, Replacement, Round, Saving,
};
pub use group::{DeclareWith, DeclaredTemplate, Failure, Instance, InstanceState, NodeGroup, ZoneChoice};
pub use options::Options;
pub use plan::{
    BackoffReport, Explanation, FitsExisting, FitsUpcoming, GroupRefusal, GroupReport, GroupVerdict, Ignored,
    InstanceTermination, MemberCounts, NewNode, Plan, PriceReport, Reason, Rejection, ScaleUp, Summary, TemplateReport,
    Warning,
};
pub use scale_down::{DisplacedPod, Kept, Move, Removal, ScaleDown, Unneeded};
pub use scale_down_options::{GroupScaleDown, ScaleDownOptions};
pub use snapshot::{InvalidSnapshot, Snapshot};

pub(crate) use group::ZoneBalance;
