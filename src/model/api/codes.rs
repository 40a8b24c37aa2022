//! The codes in a plan. `docs/runbook.md` explains each.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An open set: a later release may add codes, which an older client reads as `Unknown`.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident),* $(,)? })*) => {$(
        $(#[$doc])*
        #[non_exhaustive]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($variant,)*
            #[default]
            #[serde(other)]
            Unknown,
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                std::fmt::Debug::fmt(self, formatter)
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some("An open set: later releases may add codes. The examples list all of today's."))
                    .examples([$(stringify!($variant)),*])
                    .into()
            }
        }

        impl ToSchema for $name {}
    )*};
}

codes! {
    /// Why an action is to be done.
    ActionCode {
        ScaleUp, Repeat, FailedTarget, Empty, Underused, Unready, Consolidation, NeverJoined, LateArrival, NodeLost,
        DrainCancelled, MayBeEnded, Unneeded, Needed, Steering, Reservation, Outdated, Expired, AtRisk, Ending,
        DeletionCost, RoomForDaemon,
    }
    /// What has happened.
    EventCode {
        NodeJoined, ScaleUpFailed, ScaleUpTimedOut, DrainCancelled, EvictionRefused, ReplacementStarted,
        ReplacementFailed,
    }
    /// Why a group does not take a pod.
    ReasonCode {
        UntoleratedTaint, NodeAffinityMismatch, InsufficientResource, HostPortConflict, PodAffinity, PodAntiAffinity,
        TopologySpread, VolumeTopology, VolumeLimit, VolumeUnavailable, ZoneNotGuaranteed, MaxSizeReached,
        ClusterLimitReached, Backoff, Suspended, TemplateMismatch, NoTemplate, InvalidNodeGroup, Unsupported,
        OneAtATime, DeviceMismatch, DeviceUnavailable, GangIncomplete, VolumeCapacity,
    }
    /// How a ProvisioningRequest or a CapacityBuffer stands.
    ReservationCode { Ready, Provisioning, Short, Invalid, Inactive, Booked, BookingExpired, Expired }
    /// Why an instance without a Node is to be ended.
    TerminationCode { NeverJoined, LateArrival, NodeLost }
    /// How a group fared for a pod that is explained.
    VerdictCode { Chosen, NotNeeded, NoBetter, LowerPriority, LastResort, Refused }
    /// Why a pending pod is not considered.
    IgnoredCode { SchedulingGated, Expendable, DaemonSetPod, TooNew, OtherScheduler, AwaitsProvisioning }
    /// What a warning is about.
    WarningCode {
        InvalidNodeGroup, NoTemplate, ProviderWarning, UnregisteredInstance, TargetWithoutMembers, UnfilledTarget,
        TargetBelowMembers, InstanceWithoutNode, UngroupedNodes, SharedNode, IncompleteNode, UnknownNode, NoRequests,
        NearMiss, DaemonSetNotCounted, EstimatedCost, SchedulerDisagrees, TemplateInDoubt, NoNodeGroups,
        NodeGroupNotFound, UnreadableObject, NotJudged, GangWithoutPods, SkippedObject, NodeLost, ZoneBalance,
        RollStopped, DaemonShutOut,
    }
    /// Why a node is not removed.
    KeptCode {
        NotUnderutilized, BlockedByPod, DisruptionBudget, NoPlaceToMovePods, NodeGroupMinSizeReached,
        ClusterMinimumReached, ScaleDownDisabledAnnotation, GroupBlocked, NotUnneededLongEnough, Cooldown,
        RemovalLimit, ClusterUnready, Starting, Leaving, Unregistered, Unready, ReceivesPods, ScalingUp, Evidence,
        ZoneBalance, NotJudged, LocalVolume, UnreadableObject, Consolidating, NoSaving, AgainstPreference, Backoff,
        Reserved, LoadMoving,
    }
}

impl IgnoredCode {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::SchedulingGated => "it waits for its scheduling gates to be lifted",
            Self::Expendable => "its priority is below the cutoff, so it waits for spare room",
            Self::DaemonSetPod => "it belongs to a daemon set, and waits for room on its own node",
            Self::TooNew => "it waits out the scale-up delay",
            Self::OtherScheduler => "it waits for its own scheduler to mark it Unschedulable",
            Self::AwaitsProvisioning => "it waits for its ProvisioningRequest",
            Self::Unknown => "the planner does not consider it",
        }
    }
}

impl TerminationCode {
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::NeverJoined => "it never joined the cluster",
            Self::LateArrival => "it came after its launch was cancelled, and no pod needs it",
            Self::NodeLost => "its Node was deleted, and has not come back",
            Self::Unknown => "the plan asks for it",
        }
    }
}

impl From<TerminationCode> for ActionCode {
    fn from(code: TerminationCode) -> Self {
        match code {
            TerminationCode::NeverJoined => Self::NeverJoined,
            TerminationCode::LateArrival => Self::LateArrival,
            TerminationCode::NodeLost => Self::NodeLost,
            TerminationCode::Unknown => Self::Unknown,
        }
    }
}
