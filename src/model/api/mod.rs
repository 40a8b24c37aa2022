//! scaleplan's own objects: the request and the response of `POST /v1/plan`.
//!
//! Later releases may add fields. So build a request's objects with `..Default::default()`, or read them from JSON.

mod action;
mod caution;
mod codes;
mod consolidation;
mod group;
pub mod limits;
mod options;
mod plan;
mod refusal;
mod reservation;
mod scale_down;
mod scale_down_options;
mod snapshot;

pub use action::{Action, ActionResult, Call, Event, Outcome};
pub use caution::UnreadableObject;
pub use codes::{
    ActionCode, EventCode, IgnoredCode, KeptCode, ReasonCode, ReservationCode, TerminationCode, VerdictCode,
    WarningCode,
};
pub use consolidation::{Consolidation, ConsolidationOptions, Saving};
pub use group::{
    DeclareWith, DeclaredDevices, DeclaredTemplate, Instance, InstanceState, LaunchError, NodeGroup, Quirks, ZoneChoice,
};
pub use options::Options;
pub use plan::{
    BackoffReport, BoughtInVain, Explanation, FitsExisting, FitsUpcoming, GroupReport, GroupVerdict, Ignored,
    InstanceTermination, MemberCounts, NewNode, Plan, PriceReport, ScaleUp, Summary, TemplateDevices, TemplateReport,
    Warning,
};
pub use refusal::{GroupRefusal, Reason, Rejection};
pub use reservation::Reservation;
pub use scale_down::{
    DisplacedPod, DrainReport, Kept, Move, Removal, Replacement, ReplacementReport, ScaleDown, Unneeded,
};
pub use scale_down_options::{GroupScaleDown, ScaleDownOptions};
pub use snapshot::{InvalidSnapshot, Snapshot};
