//! The nodes that the groups can add.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::{Index, Range};
use std::rc::Rc;

use crate::cancel;
use crate::fit::{Amounts, Catalog, NodeShape, NodeTraits, Rules};
use crate::groups::{Daemon, Daemons, Evidence, Member, ResolvedGroup};
use crate::model::Text;

/// An index into the groups, which are in the order of their names.
pub type GroupId = usize;
pub type OfferingId = usize;

/// A group's next node in one of its zones.
pub struct Offering {
    pub group: GroupId,
    /// An index into the template's zones.
    pub zone: usize,
    pub zone_name: Option<Text>,
    /// The cloud cannot launch it now, and uses the group's other zones.
    pub is_dry: bool,
    pub shape: Rc<NodeShape>,
    pub daemons: Vec<Daemon>,
    /// It takes a pass over the group's members, and is needed only if some pod could use the offering.
    pub(super) evidence: OnceCell<Evidence>,
    /// The node as the group's declaration alone has it, and what the daemon sets leave of that.
    pub(super) declared: OnceCell<(NodeTraits, Amounts)>,
}

/// An offering whose daemons are in the catalog. It can get its shape only once the catalog is complete.
pub(super) struct NextNode {
    pub group: GroupId,
    zone: usize,
    zone_name: Option<Text>,
    is_dry: bool,
    pub traits: NodeTraits,
    daemons: Vec<Daemon>,
}

pub(super) fn next_nodes(groups: &[ResolvedGroup], daemons: &Daemons, catalog: &mut Catalog) -> Vec<NextNode> {
    let mut nodes = Vec::new();
    for (id, group) in groups.iter().enumerate() {
        let Some(template) = &group.template else { continue };
        for (index, zone) in template.zones.iter().enumerate() {
            cancel::check();
            let traits = template.node_traits(zone);
            let daemons = daemons.on(&traits, group, catalog);
            let is_dry = zone.name.as_ref().is_some_and(|name| group.health.dry_zones.contains(name));
            nodes.push(NextNode { group: id, zone: index, zone_name: zone.name.clone(), is_dry, traits, daemons });
        }
    }
    nodes
}

/// In the order of their groups, and then of their zones. A group without a template has none.
pub struct Offerings {
    all: Vec<Offering>,
    by_group: Vec<Range<OfferingId>>,
    first_with_each_label: OnceCell<BTreeMap<Text, GroupId>>,
}

impl Offerings {
    pub(super) fn new(nodes: Vec<NextNode>, groups: usize, rules: &mut Rules) -> Self {
        let first_of = |group: GroupId| nodes.partition_point(|node| node.group < group);
        let by_group = (0..groups).map(|group| first_of(group)..first_of(group + 1)).collect();
        let all = nodes.into_iter().map(|NextNode { group, zone, zone_name, is_dry, traits, daemons }| {
            let shape = rules.node_shape(traits, daemons.iter().map(|daemon| daemon.shape).collect());
            let (evidence, declared) = Default::default();
            Offering { group, zone, zone_name, is_dry, shape, daemons, evidence, declared }
        });
        Self { all: all.collect(), by_group, first_with_each_label: OnceCell::new() }
    }

    pub fn all(&self) -> &[Offering] {
        &self.all
    }

    #[inline]
    pub fn of(&self, group: GroupId) -> Range<OfferingId> {
        self.by_group[group].clone()
    }

    /// Where the group's next node may land.
    pub fn launchable(&self, group: GroupId) -> impl Iterator<Item = OfferingId> + Clone {
        self.of(group).filter(|offering| !self.all[*offering].is_dry)
    }

    /// What the group's next node has left after its daemons, whatever its zone.
    pub fn least_room(&self, group: GroupId) -> Amounts {
        let mut rooms = self.all[self.of(group)].iter().map(|offering| &offering.shape.room);
        let mut least = rooms.next().cloned().unwrap_or_default();
        rooms.for_each(|room| least.lower_to(room));
        least
    }

    /// By label key: the first group whose next node has it.
    pub fn first_with_each_label(&self) -> &BTreeMap<Text, GroupId> {
        self.first_with_each_label.get_or_init(|| {
            let mut first = BTreeMap::new();
            for offering in &self.all {
                for (key, _) in offering.shape.traits.labels.entries() {
                    first.entry(key).or_insert(offering.group);
                }
            }
            first
        })
    }

    /// The group's offering in the member's zone, or else its first. A new Node gets its zone's label late.
    pub fn like(&self, id: GroupId, group: &ResolvedGroup, member: &Member) -> Option<OfferingId> {
        self.of(id).nth(group.zone_of(member).unwrap_or(0))
    }
}

impl Index<OfferingId> for Offerings {
    type Output = Offering;

    #[inline]
    fn index(&self, id: OfferingId) -> &Offering {
        &self.all[id]
    }
}
