//! What a snapshot says about each node group: its members, its next node, and whether it can grow.
//!
//! Nothing here is remembered between snapshots, so nothing can go stale.

mod backoff;
mod daemons;
mod declaration;
mod evidence;
mod matching;
mod members;
mod sample;
mod template;
pub mod transient;
mod zones;

use foldhash::{HashMap, HashSet};

pub use backoff::Health;
pub use daemons::{Daemon, Daemons};
pub use evidence::{Contradiction, Evidence, Trust};
pub use matching::UnmatchedNodes;
pub use members::{Member, State};
pub use sample::Source;
pub use template::Template;
pub use zones::Zone;

use crate::model::api::{NodeGroup, Options, Snapshot, Warning};
use crate::model::k8s::{CsiNode, Node};
use crate::model::{Text, Time};
use declaration::Declaration;

/// What the pending pods care about, which decides whether a young node is still starting.
#[derive(Default)]
pub struct Waiting {
    pub label_keys: HashSet<Text>,
    pub oldest: Option<Time>,
}

struct Context<'a> {
    now: Time,
    options: &'a Options,
    waiting: &'a Waiting,
    csi_nodes: HashMap<&'a str, &'a CsiNode>,
}

pub struct Group<'a> {
    pub spec: &'a NodeGroup,
    /// What is senseless about the declaration.
    pub invalid: Option<String>,
    /// Newest first.
    pub members: Vec<Member<'a>>,
    /// `None` when nothing tells the next node's CPU and memory.
    pub template: Option<Template>,
    /// What the template would be if the group had no members.
    pub declared: Option<Template>,
    pub target: i64,
    /// The members that are not terminating, `fullNodes` included.
    pub size: i64,
    pub health: Health,
}

/// The groups, in the order of their names.
pub fn resolve<'a>(
    snapshot: &'a Snapshot,
    now: Time,
    waiting: &Waiting,
    warnings: &mut Vec<Warning>,
) -> Vec<Group<'a>> {
    let csi_nodes = snapshot.csi_nodes.each().map(|it| (it.metadata.name.as_str(), it)).collect();
    let context = Context { now, options: &snapshot.options, waiting, csi_nodes };
    let mut specs: Vec<_> = snapshot.node_groups.iter().collect();
    specs.sort_by_key(|spec| &spec.name);
    let members = members::find(&specs, snapshot, now, warnings);
    specs.into_iter().zip(members).map(|(spec, members)| Group::new(spec, members, &context)).collect()
}

impl<'a> Group<'a> {
    fn new(spec: &'a NodeGroup, mut members: Vec<Member<'a>>, context: &Context) -> Self {
        let declaration = Declaration::check(spec);
        let invalid = declaration.as_ref().err().cloned();
        let declaration = declaration.unwrap_or_else(|_| Declaration::nothing(spec));
        members::judge(&mut members, &declaration, context);
        let template = Template::derive(&declaration, &members, context).complete().filter(|_| invalid.is_none());
        let declared = Template::derive(&declaration, &[], context).complete();
        let size =
            (members.iter().filter(|member| !member.terminating).count() as i64).saturating_add(spec.full_nodes.max(0));
        let target = spec.target_size.unwrap_or(size).max(0);
        let health = Health::of(spec, &members, target.saturating_sub(size).max(0), context);
        Self { spec, invalid, members, template, declared, target, size, health }
    }

    pub fn name(&self) -> &'a Text {
        &self.spec.name
    }

    pub fn full_nodes(&self) -> i64 {
        if self.invalid.is_some() { 0 } else { self.spec.full_nodes }
    }

    /// Whether a resize is worth trying at all.
    pub fn can_launch(&self) -> bool {
        self.invalid.is_none() && !self.spec.suspended && !self.health.in_backoff
    }

    /// Why the group may have only one node on its way, if so. The text continues a sentence about the group.
    pub fn one_at_a_time(&self) -> Option<&'static str> {
        if self.health.join_failed_at.is_some() {
            Some("had a member that never became usable, and none has joined since")
        } else if self.spec.template.incomplete && self.witnesses().next().is_none() {
            Some("has a template that cannot be read in full, and no node to show the rest")
        } else {
            None
        }
    }

    /// How many nodes a plan may add.
    pub fn headroom(&self) -> i64 {
        let below_maximum = if self.can_launch() { self.spec.max_size.saturating_sub(self.target).max(0) } else { 0 };
        if self.one_at_a_time().is_some() { below_maximum.min((self.upcoming() == 0).into()) } else { below_maximum }
    }

    /// How many members it can lose before its minimum, beyond those that are draining.
    pub fn surplus(&self) -> i64 {
        let draining = self.members.iter().filter(|it| !it.terminating && it.node.is_some_and(Node::is_draining));
        self.size.min(self.target).saturating_sub(self.spec.min_size).saturating_sub(draining.count() as i64)
    }

    pub fn count(&self, state: State) -> usize {
        self.members.iter().filter(|member| member.state == state).count()
    }

    pub fn witnesses(&self) -> impl Iterator<Item = &'a Node> + Clone {
        self.members.iter().filter(|member| member.state == State::Witness).filter_map(|member| member.node)
    }

    /// Starting members, and the part of the target that is still expected.
    pub fn upcoming(&self) -> i64 {
        self.health.expected.saturating_add(self.count(State::Starting) as i64)
    }
}

fn provision_seconds(spec: &NodeGroup, options: &Options) -> i64 {
    spec.provision_seconds.map_or(options.provision(), i64::from)
}

/// How long a group's new node may lack a label or carry an unknown taint.
pub fn grace_seconds(spec: &NodeGroup, options: &Options) -> i64 {
    spec.grace_seconds.map_or(options.grace(), i64::from)
}
