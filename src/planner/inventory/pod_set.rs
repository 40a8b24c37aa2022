//! Pods that are planned for together: a gang's members, or the placeholders of a request or a buffer.

use foldhash::HashMap;

use super::offerings::GroupId;
use crate::model::api::{Rejection, ReservationCode};
use crate::model::k8s::Pod;
use crate::model::k8s::well_known::VOLCANO_TASK;
use crate::model::{Text, Time};

pub type PodSetId = usize;

pub struct PodSet {
    pub purpose: Purpose,
    /// `namespace/name`.
    pub name: String,
    pub created: Time,
    /// How many pods it wants room for.
    pub wanted: usize,
    /// Unless all of these are met, none of its pods gets a place.
    pub quorums: Vec<Quorum>,
    /// Indices into the pending pods.
    pub pods: Vec<usize>,
    /// Why its pods are not planned for, if that is known beforehand.
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Gang,
    /// The room that a ProvisioningRequest was promised.
    Booking,
    AtomicScaleUp,
    CapacityCheck,
    Headroom,
}

pub struct Quorum {
    /// One of a Volcano job's tasks. Empty for all pods.
    pub task: Text,
    pub needed: usize,
}

/// Why a set gets no room.
#[derive(Clone)]
pub struct Verdict {
    pub code: ReservationCode,
    /// The rest of a sentence that begins with the set.
    pub problem: String,
    /// Why the first pod too many has no place.
    pub refusal: Option<Box<Rejection>>,
    /// The groups that would have room for the rest, but give only one node until that has turned out well.
    pub groups_to_probe: Vec<GroupId>,
}

impl Verdict {
    pub fn new(code: ReservationCode, problem: impl Into<String>) -> Self {
        Self { code, problem: problem.into(), refusal: None, groups_to_probe: Vec::new() }
    }
}

impl PodSet {
    pub fn new(purpose: Purpose, name: String, created: Option<Time>) -> Self {
        let created = created.unwrap_or(Time::LONG_AGO);
        Self { purpose, name, created, wanted: 0, quorums: Vec::new(), pods: Vec::new(), verdict: None }
    }

    /// Its kind and name.
    pub fn describe(&self) -> String {
        format!("{} {}", self.purpose.kind(), self.name)
    }

    /// The first quorum that these pods do not meet, and how many of them count for it.
    pub fn unmet_by<'p>(&self, pods: impl Iterator<Item = &'p Pod>) -> Option<(&Quorum, usize)> {
        let counts = TaskCounts::of(pods);
        self.quorums.iter().map(|it| (it, counts.towards(it))).find(|(quorum, count)| *count < quorum.needed)
    }
}

/// How many pods there are, in all and of each Volcano task.
#[derive(Default)]
pub(super) struct TaskCounts<'p> {
    all: usize,
    by_task: HashMap<&'p Text, usize>,
}

impl<'p> TaskCounts<'p> {
    pub fn of(pods: impl Iterator<Item = &'p Pod>) -> Self {
        let mut counts = Self::default();
        for pod in pods {
            counts.all += 1;
            if let Some(task) = pod.metadata.annotations.get(VOLCANO_TASK) {
                *counts.by_task.entry(task).or_default() += 1;
            }
        }
        counts
    }

    pub fn towards(&self, quorum: &Quorum) -> usize {
        if quorum.task.is_empty() { self.all } else { self.by_task.get(&quorum.task).copied().unwrap_or(0) }
    }
}

impl Quorum {
    /// `8 pods`, or `1 pod of task "master"`.
    pub fn describe(&self) -> String {
        let pods = crate::words::counted(self.needed, "pod");
        if self.task.is_empty() { pods } else { format!("{pods} of task {:?}", self.task) }
    }
}

impl Purpose {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Gang => "PodGroup",
            Self::Booking | Self::AtomicScaleUp | Self::CapacityCheck => "ProvisioningRequest",
            Self::Headroom => "CapacityBuffer",
        }
    }

    pub fn may_add_nodes(self) -> bool {
        !matches!(self, Self::Booking | Self::CapacityCheck)
    }

    /// Below that of any real pod, which the scheduler gives the room to. `None` for real pods.
    pub fn placeholder_priority(self) -> Option<i32> {
        match self {
            Self::Gang => None,
            Self::Booking => Some(i32::MIN + 2),
            Self::AtomicScaleUp | Self::CapacityCheck => Some(i32::MIN + 1),
            Self::Headroom => Some(i32::MIN),
        }
    }
}
