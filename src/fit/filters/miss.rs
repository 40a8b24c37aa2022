//! Why a filter refuses a node. Facts only: the words are chosen later, for the few that are shown.

use std::mem::discriminant;
use std::ops::ControlFlow;

use crate::fit::devices::DeviceMiss;
use crate::fit::shapes::HostPort;
use crate::fit::topology::CounterId;
use crate::model::Text;
use crate::model::k8s::{Requirement, Taint};

#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    Taint(Taint),
    /// The unmet requirements of the nearest term. None at all means that no node could match.
    NodeAffinity(Vec<Requirement>),
    Resource {
        name: Text,
        needs: i64,
        free: i64,
    },
    Port(HostPort),
    NoAffinityKey(Text),
    NoCompanion(CounterId),
    /// The pod's own anti-affinity, or that of a pod which is there.
    Repelled(CounterId),
    NoSpreadKey(Text),
    Skew {
        counter: CounterId,
        here: u32,
        least: u32,
        max_skew: u32,
        missing_domains: u32,
    },
    VolumeTopology(Vec<Requirement>),
    NoFreeVolume,
    /// In bytes.
    VolumeCapacity {
        class: Text,
        needs: i64,
        largest: i64,
    },
    DiskInUse(Text),
    ClaimInUse(Text),
    VolumeLimit {
        driver: Text,
        needs: i64,
        used: i64,
        limit: i64,
    },
    Device(Box<DeviceMiss>),
    /// A resource claim that is allocated already, and what the node lacks to use it.
    DeviceTopology(Text, Vec<Requirement>),
}

/// Receives a filter's misses, and says whether to look for more.
pub trait MissSink {
    fn miss(&mut self, miss: impl FnOnce() -> Miss) -> ControlFlow<()>;

    #[inline]
    fn require(&mut self, holds: bool, miss: impl FnOnce() -> Miss) -> ControlFlow<()> {
        if holds { ControlFlow::Continue(()) } else { self.miss(miss) }
    }
}

/// Stops at the first miss without building it.
pub struct FirstMiss;

impl MissSink for FirstMiss {
    #[inline]
    fn miss(&mut self, _: impl FnOnce() -> Miss) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}

/// A pod can miss in thousands of ways of one kind, and nobody reads more than a few.
pub const MOST_OF_A_KIND: usize = 10;

impl MissSink for Vec<Miss> {
    fn miss(&mut self, miss: impl FnOnce() -> Miss) -> ControlFlow<()> {
        let miss = miss();
        let of_its_kind = self.iter().filter(|other| discriminant(*other) == discriminant(&miss));
        if of_its_kind.count() < MOST_OF_A_KIND && !self.contains(&miss) {
            self.push(miss);
        }
        ControlFlow::Continue(())
    }
}
