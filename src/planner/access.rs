//! Whether a group's next node would accept a pod, going by labels, taints and the evidence of its real nodes.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::world::{GroupId, OfferId, World};
use crate::fit::{Amounts, FirstMiss, Shape, Traits};
use crate::groups::{Contradiction, Evidence, Trust};
use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    /// It may accept the pod. One node will tell.
    Doubtful,
    /// The template accepts the pod, but the nodes that came lately do not.
    Refuted,
    /// A node of the group came for the pod and could not take it.
    InVain,
    /// The cloud has been passing over this zone.
    Skipped,
    Refused,
}

impl Access {
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Open | Self::Doubtful)
    }
}

/// The verdicts for pods with the same node rules, before their age is considered.
struct Column {
    access: Arc<[Access]>,
    contradictions: Vec<(OfferId, Contradiction)>,
}

pub struct Judge<'a> {
    world: &'a World<'a>,
    evidence: Vec<OnceCell<Evidence<'a>>>,
    columns: HashMap<Traits, Column>,
    /// For each zone that the cloud passed over: when a member last joined a zone with two more.
    skipped: OnceCell<Vec<(OfferId, Time)>>,
}

impl<'a> Judge<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        let evidence = world.offers.iter().map(|_| OnceCell::new()).collect();
        Self { world, evidence, columns: HashMap::default(), skipped: OnceCell::new() }
    }

    pub fn evidence(&self, offer: OfferId) -> Option<&Evidence<'a>> {
        let group = &self.world.groups[self.world.offers[offer].group];
        let template = group.template.as_ref()?;
        let zone = &template.zones[self.world.offers[offer].zone];
        Some(self.evidence[offer].get_or_init(|| Evidence::new(group, template, zone, &self.world.snapshot.options)))
    }

    /// The access to each offer, for pods of which the oldest was created at `since`.
    pub fn access(&mut self, shape: &Shape, since: Time) -> Arc<[Access]> {
        let key = node_rules_only(&shape.traits);
        if !self.columns.contains_key(&key) {
            self.columns.insert(key.clone(), self.column(&key));
        }
        let (world, column) = (self.world, &self.columns[&key]);
        let mut access = column.access.clone();
        for &(offer, contradiction) in &column.contradictions {
            match contradiction.trust(since, world.now) {
                Trust::Sound => {}
                Trust::Doubtful => Arc::make_mut(&mut access)[offer] = Access::Doubtful,
                Trust::Refuted => Arc::make_mut(&mut access)[offer] = Access::Refuted,
            }
        }
        let skipped = self
            .skipped
            .get_or_init(|| (0..world.groups.len()).flat_map(|group| skipped_zones(world, group)).collect());
        for &(offer, _) in skipped.iter().filter(|(_, joined)| *joined > since) {
            let zones = &column.access[world.offers_of[world.offers[offer].group].clone()];
            let needs_a_zone = zones.contains(&Access::Refused) || minds_zones(world, shape, offer);
            if needs_a_zone && access[offer].is_usable() {
                Arc::make_mut(&mut access)[offer] = Access::Skipped;
            }
        }
        access
    }

    fn column(&self, traits: &Traits) -> Column {
        let mut contradictions = Vec::new();
        let access = self.world.offers.iter().enumerate().map(|(id, offer)| {
            let machine = &offer.blueprint.machine;
            if traits.is_hopeless() || !traits.requests.fits_in(&machine.allocatable) {
                return Access::Refused;
            }
            if machine.suits(traits) {
                contradictions.extend(self.evidence(id).and_then(|it| it.contradiction(traits)).map(|it| (id, it)));
                return Access::Open;
            }
            let template = self.world.groups[offer.group].template.as_ref();
            let taints_are_doubtful = template.is_some_and(|template| template.doubtful_taint_writer.is_some());
            if taints_are_doubtful && machine.check_labels(traits, &mut FirstMiss).is_continue() {
                Access::Doubtful
            } else {
                Access::Refused
            }
        });
        Column { access: access.collect(), contradictions }
    }
}

/// Drops what [`Judge::column`] does not look at, so that many shapes share one column.
fn node_rules_only(traits: &Traits) -> Traits {
    let mut requests = Amounts::default();
    for (name, amount) in traits.requests.extended() {
        requests.set_quantity(name, Amounts::quantity(name, *amount));
    }
    let mut spread = traits.spread.clone();
    spread.iter_mut().for_each(|constraint| constraint.selector = None);
    Traits {
        requests,
        spread,
        node_rules: traits.node_rules.clone(),
        tolerations: traits.tolerations.clone(),
        affinity: traits.affinity.clone(),
        volumes: traits.volumes.clone(),
        unsupported: traits.unsupported,
        ..Traits::default()
    }
}

/// Whether a topology rule tells the zones of the offer's group apart.
fn minds_zones(world: &World, shape: &Shape, offer: OfferId) -> bool {
    let offers = &world.offers[world.offers_of[world.offers[offer].group].clone()];
    let spread = shape.spread.iter().map(|spread| &spread.counter);
    spread.chain(&shape.affinity).chain(&shape.avoids).any(|counter| {
        let domain = |offer: &super::world::Offer| world.rules.shared_domain(&offer.blueprint, *counter);
        offers.iter().any(|other| domain(other) != domain(&offers[0]))
    })
}

fn skipped_zones(world: &World, id: GroupId) -> Vec<(OfferId, Time)> {
    let group = &world.groups[id];
    let zones = group.template.iter().flat_map(|template| &template.zones).filter_map(|zone| zone.name.as_ref());
    let census: Vec<_> = zones
        .map(|zone| {
            let members = group.members.iter().filter(|member| !member.terminating && member.is_in_zone(zone));
            (members.clone().count(), members.map(|member| member.born).max())
        })
        .collect();
    let last_passed_over =
        |size: usize| census.iter().filter(|(other, _)| *other >= size + 2).filter_map(|it| it.1).max();
    world.offers_of[id]
        .clone()
        .zip(&census)
        .filter_map(|(offer, (size, _))| Some((offer, last_passed_over(*size)?)))
        .collect()
}
