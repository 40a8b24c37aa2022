//! Words for the refusals that come from a group's state, or from the pod alone.

use super::filters::shown;
use super::{Case, Cause, reason, size_after};
use crate::fit::Miss;
use crate::model::Text;
use crate::model::api::{DeclareWith, Reason, ReasonCode};
use crate::planner::in_vain::Finding;
use crate::planner::world::OfferId;
use crate::words::{counted, listed, rough_duration};

impl Case<'_, '_> {
    pub(super) fn name(&self) -> &Text {
        self.problem.world.groups[self.group].name()
    }

    pub(super) fn reason(&self, cause: &Cause) -> Reason {
        let (name, group) = (self.name(), &self.problem.world.groups[self.group]);
        let to_be_sure = |nodes: usize| {
            if nodes > 1 { format!("; it takes {nodes} more to be sure of the pod's zone") } else { String::new() }
        };
        match (cause, &group.template) {
            (Cause::Hopeless, _) => self.hopeless(),
            (Cause::Invalid, _) => reason(
                ReasonCode::InvalidNodeGroup,
                format!("group {name:?} cannot be used: {}", group.invalid.as_deref().unwrap_or_default()),
                "Correct the group's definition.",
            ),
            (Cause::Filter(offer, miss), Some(template)) => self.filter_reason(template, *offer, miss),
            (Cause::NoTemplate | Cause::Filter(..), _) => reason(
                ReasonCode::NoTemplate,
                format!("group {name:?} does not declare both cpu and memory, and has no working node to tell them"),
                format!(
                    "For each of the two, {}.",
                    self.how_to_declare(|it| &it.resource, "template.allocatable", "cpu", "4", "")
                ),
            ),
            (Cause::Suspended, _) => {
                reason(ReasonCode::Suspended, format!("launches in group {name:?} are suspended"), "Resume the group.")
            }
            (Cause::Backoff, _) => self.backoff(),
            (Cause::MaxSize(nodes), _) => {
                let (size, most) = (size_after(self.problem, self.draft, self.group), group.spec.max_size);
                let when = if size > group.target { " with this plan" } else { "" };
                let message = format!(
                    "group {name:?} has {size} of at most {}{when}{}",
                    counted(most, "node"),
                    to_be_sure(*nodes)
                );
                reason(ReasonCode::MaxSizeReached, message, "Raise the group's maximum size.")
            }
            (Cause::Quota(index, nodes), _) => {
                let quota = &self.problem.quotas[*index];
                let (used, most) = (quota.amount(self.draft.used[*index]), quota.amount(quota.most));
                let charge = quota.amount(quota.charge[self.group]);
                let message = format!(
                    "the cluster has {used} of at most {most}; group {name:?} would add {charge}{}",
                    to_be_sure(*nodes)
                );
                reason(ReasonCode::ClusterLimitReached, message, format!("Raise {}.", quota.option))
            }
            (Cause::Refuted(offer), _) => reason(
                ReasonCode::TemplateMismatch,
                self.contradiction(*offer),
                "Make the group's declaration and its nodes agree. It is tried again once those nodes are gone or outdated, \
                 or for a new pod once they are an hour old.",
            ),
            (Cause::Doubted(offer), _) => reason(
                ReasonCode::TemplateMismatch,
                format!("{}, so it gets one node at a time", self.contradiction(*offer)),
                "Wait for the node that is coming: it settles the matter.",
            ),
            (Cause::InVain(demand), _) => {
                let Finding { node, problem, .. } = &self.problem.in_vain[&(self.group, *demand)];
                reason(
                    ReasonCode::TemplateMismatch,
                    format!("node {node:?} of group {name:?} came while the pod waited, but {problem}"),
                    "Fix that, or lower what the pod needs. The group is tried again when its launch specification or a \
                     daemon set changes, or for a new pod.",
                )
            }
            (Cause::OneAtATime(why), _) => reason(
                ReasonCode::OneAtATime,
                format!("group {name:?} {why}, so it gets one node at a time"),
                "Wait for that node: once it works, the group grows as usual.",
            ),
            (Cause::ZoneSkipped(offer), _) => reason(
                ReasonCode::ZoneNotGuaranteed,
                format!(
                    "needs zone {}, which the cloud has passed over since; {}",
                    self.zone(*offer),
                    self.zone_sizes()
                ),
                "Check that zone's capacity and subnet, or add a group that is only in that zone.",
            ),
            (Cause::ZoneOutOfReach(offer), _) => reason(
                ReasonCode::ZoneNotGuaranteed,
                format!(
                    "needs zone {}, but the cloud fills the emptiest first; {}",
                    self.zone(*offer),
                    self.zone_sizes()
                ),
                "Add a group that is only in that zone.",
            ),
            (Cause::Unsettling, _) => reason(
                if self.demand.shape.affinity.is_empty() {
                    ReasonCode::TopologySpread
                } else {
                    ReasonCode::PodAffinity
                },
                format!("a node of group {name:?} would break the spread or affinity of the pods in this plan"),
                "It is planned again once the other pods are bound.",
            ),
        }
    }

    fn hopeless(&self) -> Reason {
        let traits = &self.demand.shape.traits;
        match traits.volumes.as_ref().and_then(|needs| needs.unavailable.as_ref()) {
            Some(it) => {
                reason(ReasonCode::VolumeUnavailable, format!("its claim {:?} {}", it.claim, it.problem), it.remedy)
            }
            None => reason(
                ReasonCode::Unsupported,
                format!("it uses {}, which scaleplan does not model", traits.unsupported.unwrap_or_default()),
                "Keep nodes for it with a group's minimum size, or do without that feature.",
            ),
        }
    }

    fn backoff(&self) -> Reason {
        let (world, name) = (self.problem.world, self.name());
        let health = &world.groups[self.group].health;
        let mut message = format!("group {name:?} is in backoff");
        if let Some(setback) = &health.setback {
            message += &match health.unfilled - health.expected {
                0 if health.has_stuck_instances => " until its stuck instances are gone".into(),
                0 => format!(" until {}", setback.until),
                missing => format!(" while {missing} of its target stay unfilled"),
            };
            message += &format!(" ({}: {:.300})", setback.code, setback.message);
        }
        reason(ReasonCode::Backoff, message, "Fix the cause, or add a group that can take the pod meanwhile.")
    }

    /// Both sides: what the template promises, and what the newest node shows.
    fn contradiction(&self, offer: OfferId) -> String {
        let (world, name) = (self.problem.world, self.name());
        let promised = &world.offers[offer].blueprint.machine;
        let template = world.groups[self.group].template.as_ref();
        if let Some((template, writer)) = template.and_then(|it| Some((it, it.doubtful_taint_writer.as_ref()?)))
            && !promised.suits(&self.demand.shape.traits)
        {
            let (taints, source) = (listed(&template.taints), &template.taints_source);
            return format!(
                "group {name:?} may not have the taint {taints}: it is only {source}, written by {writer:?}"
            );
        }
        let objections = self.problem.judge.evidence(offer).and_then(|it| it.objections(&self.demand.shape.traits));
        let Some((node, misses)) = objections else {
            return format!("the nodes of group {name:?} contradict its template");
        };
        let label = |labels: &crate::model::Labels, key: &Text| match labels.get(key) {
            Some(value) => format!("{key}={value}"),
            None => format!("no label {key}"),
        };
        let both = |key: &Text| (label(&promised.labels, key), label(&node.metadata.labels, key));
        let sides = misses.iter().flat_map(|miss| match miss {
            Miss::Taint(taint) => vec![(format!("no taint {}", taint.key), format!("the taint {taint}"))],
            Miss::Resource { name, free, .. } => {
                let amount = |amount| format!("{} {name}", shown(name, amount));
                vec![(amount(promised.allocatable.get(name)), amount(*free))]
            }
            Miss::NodeAffinity(unmet) | Miss::VolumeTopology(unmet) => unmet.iter().map(|it| both(&it.key)).collect(),
            Miss::NoAffinityKey(key) | Miss::NoSpreadKey(key) => vec![both(key)],
            _ => Vec::new(),
        });
        let (promises, facts): (Vec<_>, Vec<_>) = sides.unzip();
        let age = node.metadata.created.map(|at| format!(", {} old,", rough_duration(world.now.seconds_since(at))));
        let (promises, facts, age) = (listed(promises), listed(facts), age.unwrap_or_default());
        format!("the template of group {name:?} has {promises}, but its newest node {:?}{age} has {facts}", node.name())
    }

    fn zone(&self, offer: OfferId) -> &str {
        let world = self.problem.world;
        let zone = world.groups[self.group].template.as_ref().map(|it| &it.zones[world.offers[offer].zone]);
        zone.and_then(|zone| zone.name.as_deref()).unwrap_or_default()
    }

    fn zone_sizes(&self) -> String {
        let offers = self.problem.world.offers_of[self.group].clone();
        let sizes: Vec<_> =
            offers.map(|it| format!("{} in {}", self.draft.zone_size(self.problem, it), self.zone(it))).collect();
        format!("group {:?} has {}", self.name(), sizes.join(", "))
    }

    /// In the provider's own terms, if the caller gave them.
    pub(super) fn how_to_declare(
        &self,
        pattern: fn(&DeclareWith) -> &Text,
        field: &str,
        key: &str,
        value: &str,
        effect: &str,
    ) -> String {
        match pattern(&self.problem.world.groups[self.group].spec.declare_with).as_str() {
            "" => format!("declare {key} in the group's {field}"),
            pattern => pattern.replace("{effect}", effect).replace("{value}", value).replace("{key}", key),
        }
    }
}
