//! A group's declaration, joined with its members.

use std::cmp::Reverse;

use super::context::Context;
use super::declaration::Declaration;
use super::member::newest_launch;
use super::{Health, Member, MemberState, Target, Template, ZoneBalance, launches, sightings, states};
use crate::model::api::{NodeGroup, Options};
use crate::model::k8s::{Node, could_name_a_node};
use crate::model::state::{GroupState, Write};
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
    /// The snapshot has another target, from before a write.
    pub is_target_unseen: bool,
    pub unseen_resize: Option<Write>,
    /// Why it takes no new write for now.
    pub pause: Option<Text>,
    /// The members that are not terminating, `fullNodes` included.
    pub size: i64,
    pub health: Health,
    /// With all that this snapshot has added.
    pub state: GroupState,
}

impl<'a> ResolvedGroup<'a> {
    pub(super) fn new(spec: &'a NodeGroup, mut members: Vec<Member<'a>>, context: &Context) -> Self {
        let declaration = Declaration::check(spec);
        let invalid = declaration.as_ref().err().cloned();
        let declaration = declaration.unwrap_or_else(|_| Declaration::nothing());
        let mut state = context.state.groups.get(&spec.name).cloned().unwrap_or_default();
        let target = Target::of(spec, &mut members, &mut state, context);
        sightings::date(spec, &mut members, &mut state, context);
        members.sort_by_key(|member| (Reverse(member.created), member.name()));
        states::set(spec, &mut members, &declaration, context);
        context.orphans.find_hosts(spec, &mut members);
        let template = Template::derive(&declaration, &members, context).complete().filter(|_| invalid.is_none());
        let declared = Template::derive(&declaration, &[], context).complete();
        let size =
            (members.iter().filter(|member| !member.terminating).count() as i64).saturating_add(spec.full_nodes.max(0));
        let unfilled = target.size.saturating_sub(size).max(0);
        launches::track(spec, &members, (&target, unfilled), &mut state, context);
        let health = Health::of(spec, &members, unfilled, &state, context);
        state.join_failed_at = health.join_failed_at;
        state.missing_since = None;
        if !spec.paused.is_empty() {
            // Pausing a group is how its owner says that it may be tried again.
            state.denial = Text::default();
        }
        Self {
            spec,
            invalid,
            members,
            template,
            declared,
            target: target.size,
            is_target_unseen: target.is_unseen,
            unseen_resize: target.unseen_resize,
            pause: Some(spec.paused.clone()).filter(|why| !why.is_empty()).or(target.lock),
            size,
            health,
            state,
        }
    }

    pub fn name(&self) -> &'a Text {
        &self.spec.name
    }

    /// Of one node. Zero without a template.
    pub fn hourly_cost(&self) -> f64 {
        self.template.as_ref().map_or(0.0, |template| template.price.hourly)
    }

    /// Of one of its nodes, by that node's own type.
    pub fn price_of(&self, node: &Node) -> f64 {
        self.template.as_ref().map_or(0.0, |template| template.price_of(self.spec, node))
    }

    /// `hourly` is a cost of its nodes.
    pub fn describe_cost(&self, hourly: f64) -> String {
        let is_estimate = self.template.as_ref().is_none_or(|template| template.price.origin.is_estimate);
        format!("{}{hourly:.3} an hour", if is_estimate { "about " } else { "" })
    }

    pub fn full_nodes(&self) -> i64 {
        if self.invalid.is_some() { 0 } else { self.spec.full_nodes }
    }

    /// Whether a resize is worth trying at all.
    pub fn can_launch(&self) -> bool {
        self.invalid.is_none() && !self.spec.suspended && self.pause.is_none() && !self.health.in_backoff
    }

    /// When it last grew, if that is known and was not just to replace nodes.
    pub fn scaled_up_at(&self) -> Option<Time> {
        let unseen = self.unseen_resize.as_ref().filter(|write| write.is_raise());
        self.state.scaled_up_at.max(unseen.map(|write| write.asked_at)).filter(|at| Some(*at) != self.state.replaced_at)
    }

    /// Why nothing may be removed from it now.
    pub fn blocked(&self) -> Option<&str> {
        let asked = Some(self.spec.scale_down.blocked.as_str()).filter(|why| !why.is_empty());
        self.invalid.as_deref().or(self.pause.as_deref()).or(asked)
    }

    /// Why no pod may be evicted from its nodes now.
    pub fn empty_only(&self) -> Option<String> {
        let asked = &self.spec.scale_down.empty_only;
        self.denial().or_else(|| (!asked.is_empty()).then(|| asked.to_string()))
    }

    pub fn denial(&self) -> Option<String> {
        let words = Some(&self.state.denial).filter(|words| !words.is_empty())?;
        Some(format!("the cloud refused to terminate an instance ({words}), so only empty nodes are tried"))
    }

    /// Without the members that are ending, or for which `is_going` holds.
    pub fn zone_balance(&self, is_going: impl Fn(&Member) -> bool) -> ZoneBalance<'a> {
        let staying = self.members.iter().filter(|member| !member.terminating && !is_going(member));
        ZoneBalance::new(self.spec, staying.filter_map(|member| member.instance))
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
