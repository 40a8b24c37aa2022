//! What a pod's volumes ask of a node. Names are left out where they decide nothing, so that replicas stay one shape.

use crate::fit::filters::node_affinity;
use crate::model::Text;
use crate::model::k8s::well_known::{BETA_REGION, BETA_ZONE, NAME_FIELD, REGION, ZONE};
use crate::model::k8s::{NodeSelector, Operator, Requirement};

/// An index into the volumes that are not bound yet, which are smallest first.
pub type VolumeId = usize;
/// Those with the same node affinity share a site.
pub type SiteId = usize;

pub const ZONE_LABELS: [&str; 4] = [ZONE, REGION, BETA_ZONE, BETA_REGION];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct VolumeNeeds {
    pub unavailable: Option<Unavailable>,
    pub places: Vec<VolumePlace>,
    /// The class and the bytes of each volume that is yet to be made, where the class's capacity is known. In order.
    pub new_volumes: Vec<(Text, i64)>,
    /// The driver of each attachment that only this pod uses.
    pub own: Vec<Text>,
    pub shared: Vec<Attachment>,
    /// In order.
    pub disks: Vec<InlineDisk>,
    /// `ReadWriteOncePod` claims that another pod wants too.
    pub exclusive: Vec<Text>,
    /// Unbound claims whose outcome depends on other pods, smallest first.
    pub delayed: Vec<DelayedClaim>,
}

impl VolumeNeeds {
    /// Whether a pod on another node can take a volume away from it.
    pub fn is_contested(&self) -> bool {
        !self.exclusive.is_empty() || !self.delayed.is_empty()
    }

    pub fn attaches_with(&self, driver: &Text) -> bool {
        self.own.contains(driver) || self.shared.iter().any(|attachment| attachment.driver == *driver)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &Text> {
        self.places.iter().flat_map(|place| {
            let (selector, requirement) = match place {
                VolumePlace::Selector(selector) => (Some(selector), None),
                VolumePlace::Zone(requirement) | VolumePlace::Node(requirement) => (None, Some(requirement)),
            };
            selector.into_iter().flat_map(node_affinity::keys).chain(requirement.map(|it| &it.key))
        })
    }
}

/// A claim that no node would help.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unavailable {
    pub claim: Text,
    pub problem: Text,
    pub remedy: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum VolumePlace {
    /// A volume's node affinity, or a class's allowed topologies.
    Selector(NodeSelector),
    /// A zone or region label on a volume.
    Zone(Requirement),
    /// The node for which a volume is already being made.
    Node(Requirement),
}

impl VolumePlace {
    pub(super) fn node(name: &Text) -> Self {
        Self::Node(Requirement::new(&NAME_FIELD.into(), Operator::In, std::slice::from_ref(name)))
    }
}

/// A volume as attach limits count it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attachment {
    pub driver: Text,
    pub handle: Text,
}

/// A disk named in the pod itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InlineDisk {
    pub id: Text,
    pub shareable: bool,
}

impl InlineDisk {
    /// `others` are in order, so of those with one ID any that cannot be shared is first.
    pub fn clashes_with_any(&self, others: &[Self]) -> bool {
        let first = others.get(others.partition_point(|other| other.id < self.id));
        first.is_some_and(|other| other.id == self.id && !(other.shareable && self.shareable))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DelayedClaim {
    /// Set when another pod uses the claim too: whichever is placed first decides for both.
    pub shared_as: Option<Text>,
    pub candidates: Option<Candidates>,
    pub provisioning: Provisioning,
}

/// The existing volumes that a claim could bind to: those of a pool that are large enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Candidates {
    pub pool: usize,
    pub smallest: VolumeId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Provisioning {
    Never,
    Anywhere,
    Within(NodeSelector),
}
