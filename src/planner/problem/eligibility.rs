//! Whether a group's next node would accept a pod, going by labels, taints and what the group's current nodes show.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashMap;

use crate::cancel;
use crate::fit::{self, DeviceNeeds, PodShape, PodTraits};
use crate::groups::{Contradiction, Trust};
use crate::model::api::ZoneChoice;
use crate::model::{Text, Time};
use crate::planner::inventory::{GroupId, Inventory, Offering, OfferingId};

/// Of one offering for one demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eligibility {
    Eligible,
    /// It may accept the pod. One node will tell.
    Doubtful,
    /// The template accepts the pod, but the nodes that came lately do not.
    Contradicted,
    /// A node of the group came for the pod and could not take it.
    InVain,
    /// The cloud has been passing over this zone.
    ZoneSkipped,
    /// The template does not accept the pod.
    Refused,
}

impl Eligibility {
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Eligible | Self::Doubtful)
    }
}

/// Works out the eligibility of all offerings, once for all pods with the same node rules.
pub struct EligibilityCache<'a> {
    inventory: &'a Inventory<'a>,
    by_needs: HashMap<Needs, ByTemplate>,
    /// For each zone that the cloud passed over: when a member last joined a zone with two more members.
    skipped_zones: OnceCell<Vec<(OfferingId, Time)>>,
}

/// All that [`by_template`] looks at, so that many shapes share one answer.
#[derive(PartialEq, Eq, Hash)]
struct Needs {
    of_node: usize,
    devices: Vec<(Text, i64)>,
    claims: Option<Box<DeviceNeeds>>,
    is_hopeless: bool,
}

/// The part that does not depend on how long the pod has waited.
struct ByTemplate {
    eligibility: Rc<[Eligibility]>,
    contradictions: Vec<(OfferingId, Contradiction)>,
}

impl<'a> EligibilityCache<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        Self { inventory, by_needs: HashMap::default(), skipped_zones: OnceCell::new() }
    }

    /// By offering, for pods of which the oldest was created at `since`.
    pub fn of(&mut self, pod: &PodShape, since: Time) -> Rc<[Eligibility]> {
        let inventory = self.inventory;
        let needs = Needs {
            of_node: pod.node_needs,
            devices: pod.traits.requests.extended().cloned().collect(),
            claims: pod.traits.devices.clone(),
            is_hopeless: pod.traits.is_hopeless(),
        };
        let by_template = self.by_needs.entry(needs).or_insert_with(|| by_template(inventory, &pod.traits));
        let mut eligibility = by_template.eligibility.clone();
        for &(offering, contradiction) in &by_template.contradictions {
            match contradiction.trust(since, inventory.now) {
                Trust::Sound => {}
                Trust::Doubtful => Rc::make_mut(&mut eligibility)[offering] = Eligibility::Doubtful,
                Trust::Refuted => Rc::make_mut(&mut eligibility)[offering] = Eligibility::Contradicted,
            }
        }
        let all_skipped = || (0..inventory.groups.len()).flat_map(|group| skipped_zones(inventory, group)).collect();
        for &(offering, _) in self.skipped_zones.get_or_init(all_skipped).iter().filter(|(_, at)| *at > since) {
            let group = inventory.offerings[offering].group;
            let needs_a_zone = by_template.eligibility[inventory.offerings.of(group)].contains(&Eligibility::Refused)
                || tells_zones_apart(inventory, pod, group);
            if needs_a_zone && eligibility[offering].is_usable() {
                Rc::make_mut(&mut eligibility)[offering] = Eligibility::ZoneSkipped;
            }
        }
        eligibility
    }
}

fn by_template(inventory: &Inventory, pod: &PodTraits) -> ByTemplate {
    let mut contradictions = Vec::new();
    let eligibility = inventory.offerings.all().iter().enumerate().map(|(id, offering)| {
        let node = &offering.shape.traits;
        cancel::check();
        if pod.is_hopeless() || pod.requests.extended().any(|(name, needs)| *needs > node.allocatable.get(name)) {
            return Eligibility::Refused;
        }
        let devices = offering.shape.devices.as_deref();
        if pod.devices.as_ref().is_some_and(|needs| !inventory.rules.devices.could_serve(devices, needs)) {
            return Eligibility::Refused;
        }
        if fit::suits(node, pod) {
            contradictions.extend(inventory.evidence(id).and_then(|it| it.contradiction(pod)).map(|it| (id, it)));
            return Eligibility::Eligible;
        }
        let template = inventory.groups[offering.group].template.as_ref();
        let taints_are_doubtful = template.is_some_and(|template| template.doubtful_taint_writer.is_some());
        if taints_are_doubtful && inventory.suits_without_seen_taints(id, pod) {
            Eligibility::Doubtful
        } else {
            Eligibility::Refused
        }
    });
    ByTemplate { eligibility: eligibility.collect(), contradictions }
}

/// Whether one of the pod's topology rules has the group's zones in different domains.
fn tells_zones_apart(inventory: &Inventory, pod: &PodShape, group: GroupId) -> bool {
    let offerings = &inventory.offerings.all()[inventory.offerings.of(group)];
    let spread = pod.spread.iter().map(|spread| &spread.counter);
    spread.chain(&pod.affinity).chain(&pod.avoids).any(|counter| {
        let domain = |offering: &Offering| offering.shape.shared_domain(inventory.rules.counter(*counter));
        offerings.iter().any(|other| domain(other) != domain(&offerings[0]))
    })
}

/// A cloud that fills its emptiest zone puts no zone two ahead of another, unless it cannot launch in that one.
fn skipped_zones(inventory: &Inventory, id: GroupId) -> Vec<(OfferingId, Time)> {
    #[derive(Clone, Default)]
    struct Members {
        count: usize,
        newest: Option<Time>,
    }
    let group = &inventory.groups[id];
    if group.spec.zone_choice != ZoneChoice::Emptiest || inventory.offerings.of(id).len() < 2 {
        return Vec::new();
    }
    let mut zones = vec![Members::default(); inventory.offerings.of(id).len()];
    for member in group.members.iter().filter(|member| !member.terminating) {
        if let Some(zone) = group.zone_of(member) {
            zones[zone].count += 1;
            zones[zone].newest = zones[zone].newest.max(Some(member.created));
        }
    }
    let passed_over_at = |zone: &Members| {
        zones.iter().filter(|other| other.count >= zone.count + 2).filter_map(|other| other.newest).max()
    };
    inventory
        .offerings
        .of(id)
        .zip(&zones)
        .filter_map(|(offering, zone)| Some((offering, passed_over_at(zone)?)))
        .collect()
}
