//! A group's declaration, joined with its members.

use super::context::Context;
use super::declaration::Declaration;
use super::member::newest_launch;
use super::{Health, Member, MemberState, Template, states};
use crate::model::api::{NodeGroup, Options};
use crate::model::k8s::{Node, could_name_a_node};
use crate::model::{Text, Time};

pub struct ResolvedGroup<'a> {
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

impl<'a> ResolvedGroup<'a> {
    pub(super) fn new(spec: &'a NodeGroup, mut members: Vec<Member<'a>>, context: &Context) -> Self {
        let declaration = Declaration::check(spec);
        let invalid = declaration.as_ref().err().cloned();
        let declaration = declaration.unwrap_or_else(|_| Declaration::nothing());
        states::set(spec, &mut members, &declaration, context);
        context.orphans.find_hosts(spec, &mut members);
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

    /// Of one node. Zero without a template.
    pub fn hourly_cost(&self) -> f64 {
        self.template.as_ref().map_or(0.0, |template| template.price.hourly)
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
            Some("had an instance that never became a Ready node, and none has joined since")
        } else if self.spec.template.incomplete && self.current_nodes().next().is_none() {
            Some("has a template that cannot be read in full, and no node to show the rest")
        } else {
            None
        }
    }

    /// How many nodes a plan may add.
    pub fn room_to_grow(&self) -> i64 {
        let below_maximum = if self.can_launch() { self.spec.max_size.saturating_sub(self.target).max(0) } else { 0 };
        if self.one_at_a_time().is_some() { below_maximum.min((self.upcoming() == 0).into()) } else { below_maximum }
    }

    /// How many members it can lose before its minimum, beyond those that are draining.
    pub fn surplus(&self) -> i64 {
        let draining = self.members.iter().filter(|member| member.is_draining());
        self.size.min(self.target).saturating_sub(self.spec.min_size).saturating_sub(draining.count() as i64)
    }

    /// An index into the template's zones.
    pub fn zone_of(&self, member: &Member) -> Option<usize> {
        let mut names = self.template.as_ref()?.zones.iter().filter_map(|zone| zone.name.as_ref());
        let own = member.zone_among(names.clone())?;
        names.position(|name| name == own)
    }

    /// An index into the members: the newest that tells whether the group's nodes can start.
    pub fn newest_launch(&self) -> Option<usize> {
        newest_launch(&self.members)
    }

    pub fn count(&self, state: MemberState) -> usize {
        self.members.iter().filter(|member| member.state == state).count()
    }

    pub fn current_nodes(&self) -> impl Iterator<Item = &'a Node> + Clone {
        self.members.iter().filter(|member| member.state == MemberState::Current).filter_map(|member| member.node)
    }

    /// Whether the template's label is known to be more than one node's own.
    pub fn shares_label(&self, key: &str) -> bool {
        !could_name_a_node(key) || self.spec.gives_label(key) || self.current_nodes().nth(1).is_some()
    }

    /// The current nodes that are past the grace time, and so have all that their agents add.
    pub fn settled_nodes(&self, now: Time, options: &Options) -> impl Iterator<Item = &'a Node> {
        let joined_before = now.plus(-self.spec.grace(options));
        self.current_nodes().filter(move |node| node.created() <= joined_before)
    }

    /// Some of its upcoming nodes have not registered yet.
    pub fn awaits_a_node(&self) -> bool {
        self.health.expected > 0 || self.members.iter().any(|it| it.state == MemberState::Starting && it.node.is_none())
    }

    /// Starting members, and the part of the target that is still expected.
    pub fn upcoming(&self) -> i64 {
        self.health.expected.saturating_add(self.count(MemberState::Starting) as i64)
    }
}
