//! Judges each member by itself, before any pod is moved.

use foldhash::HashSet;

use super::Stay;
use super::budgets::{BudgetId, Budgets};
use super::local_volumes::LocalVolumes;
use super::pods::{Fate, fate, utilization};
use super::unreadable::Unreadable;
use crate::fit::{NodeId, ShapeId};
use crate::groups::{Group, Member, State, transient};
use crate::model::api::{Kept, KeptCode};
use crate::model::k8s::well_known::SCALE_DOWN_DISABLED;
use crate::model::k8s::{Object, Pod};
use crate::model::{HOUR, MINUTE, Time};
use crate::planner::access::Access;
use crate::planner::draft::Draft;
use crate::planner::problem::Problem;
use crate::planner::world::{GroupId, RealNode};
use crate::words::listed;

pub struct Candidate<'a> {
    pub node: NodeId,
    pub group: GroupId,
    pub cost: f64,
    pub utilization: f64,
    /// The pods that need another node, largest first.
    pub pods: Vec<(&'a Pod, ShapeId)>,
    /// A budget for each covered pod that would be evicted.
    pub budgets: Vec<BudgetId>,
    pub since: Time,
    pub wait_seconds: i64,
    pub is_late: bool,
}

struct Judge<'j, 'a> {
    problem: &'j Problem<'a>,
    draft: &'j Draft<'a>,
    budgets: &'j Budgets<'a>,
    /// Real nodes that this plan gives pods to.
    receivers: HashSet<NodeId>,
    local_volumes: LocalVolumes<'a>,
    unreadable: Unreadable<'a>,
}

/// Members that stay for reasons of their own go to `kept`.
pub fn find<'a>(
    problem: &Problem<'a>,
    draft: &Draft<'a>,
    budgets: &Budgets<'a>,
    kept: &mut Vec<Kept>,
) -> Vec<Candidate<'a>> {
    let receivers = problem.receivers().into_iter().chain(draft.nodes_where(|slot| !slot.pods.is_empty()));
    let judge = Judge {
        problem,
        draft,
        budgets,
        receivers: receivers.collect(),
        local_volumes: LocalVolumes::new(problem.world.snapshot),
        unreadable: Unreadable::new(problem.world.snapshot),
    };
    let mut candidates = Vec::new();
    for (id, group) in problem.world.groups.iter().enumerate() {
        let evidence = judge.evidence(id);
        for (index, member) in group.members.iter().enumerate() {
            match judge.member(id, member, evidence == Some(index)) {
                Ok(candidate) => candidates.push(candidate),
                Err((code, message)) => {
                    kept.push(Kept { node: member.name().into(), node_group: group.name().clone(), code, message })
                }
            }
        }
    }
    candidates
}

fn stay_if(condition: bool, code: KeptCode, message: &str) -> Result<(), Stay> {
    if condition { Err((code, message.into())) } else { Ok(()) }
}

impl<'a> Judge<'_, 'a> {
    fn member(&self, id: GroupId, member: &Member, is_evidence: bool) -> Result<Candidate<'a>, Stay> {
        let (world, group) = (self.problem.world, &self.problem.world.groups[id]);
        let (options, own) = (&world.snapshot.options.scale_down, &group.spec.scale_down);
        stay_if(member.terminating, KeptCode::Leaving, "it is on its way out")?;
        let index = member.node.and_then(|node| world.node_named(node.name()));
        // A late arrival goes before the scheduler can give it pods.
        let is_empty = |node: NodeId| world.nodes[node].pods.iter().all(|(pod, _)| pod.is_node_bound());
        let is_unwanted = member.is_late() && index.is_some_and(is_empty);
        stay_if(member.state == State::Starting && !is_unwanted, KeptCode::Starting, "it is still starting")?;
        let index = index.ok_or_else(|| (KeptCode::Unregistered, "it has no Node".into()))?;
        let (real, node) = (&world.nodes[index], world.nodes[index].node);
        // This also holds for a node that is draining already, and tells the caller to give it back.
        self.check_data(real, group)?;
        stay_if(node.is_draining(), KeptCode::Leaving, "it is on its way out")?;
        let is_pinned = node.metadata.annotations.is(SCALE_DOWN_DISABLED, "true");
        stay_if(is_pinned, KeptCode::ScaleDownDisabledAnnotation, "it has scale-down-disabled: \"true\"")?;
        let blocked = group.invalid.as_deref().unwrap_or(&own.blocked);
        stay_if(!blocked.is_empty(), KeptCode::GroupBlocked, blocked)?;
        stay_if(
            !node.is_ready() && options.unready_enabled == Some(false),
            KeptCode::Unready,
            "unready nodes are not removed",
        )?;

        let used = utilization(world, real, own);
        if used.share > used.threshold {
            let (share, threshold) = (100.0 * used.share, 100.0 * used.threshold);
            return Err((
                KeptCode::NotUnderutilized,
                format!("{share:.0}% of its {} is requested, above {threshold:.0}%", used.resource),
            ));
        }
        stay_if(self.receivers.contains(&index), KeptCode::ReceivesPods, "this plan gives it pending pods")?;
        let grows = self.draft.groups[id].planned > self.problem.pools[id].upcoming;
        stay_if(grows, KeptCode::ScalingUp, "this plan adds nodes to its group")?;
        let why = "it shows that the group's new nodes are not as declared; without it, another would be added in vain";
        stay_if(is_evidence, KeptCode::Evidence, why)?;

        let timer =
            world.snapshot.unneeded_since.get(node.name()).map(|since| node.created().max(*since).min(world.now));
        let wait_seconds = match node.is_ready() {
            true => own.unneeded_seconds.or(options.unneeded_seconds).map_or(10 * MINUTE, i64::from),
            false => own.unready_seconds.or(options.unready_seconds).map_or(20 * MINUTE, i64::from),
        };
        let mut candidate = Candidate {
            node: index,
            group: id,
            cost: group.template.as_ref().map_or(0.0, |template| template.hourly_cost),
            utilization: used.share,
            pods: Vec::new(),
            budgets: Vec::new(),
            since: timer.unwrap_or(world.now),
            wait_seconds,
            is_late: member.is_late(),
        };
        self.add_pods(&mut candidate)?;
        let evicts = real.pods.iter().any(|(pod, _)| !pod.is_node_bound() && pod.metadata.deleted.is_none());
        stay_if(evicts && !own.empty_only.is_empty(), KeptCode::GroupBlocked, &own.empty_only)?;
        // Another node's drain empties a budget for a while, which must not reset this node's timer.
        if timer.is_none_or(|since| world.now.seconds_since(since) > wait_seconds + HOUR) {
            self.budgets.check(&candidate.budgets)?;
        }
        Ok(candidate)
    }

    fn check_data(&self, real: &RealNode<'a>, group: &Group) -> Result<(), Stay> {
        if let Some(claim) = self.local_volumes.claim_on(real, group) {
            return Err((KeptCode::LocalVolume, format!("it holds the volume of claim {claim}")));
        }
        self.unreadable.protecting(real).map_or(Ok(()), |object| {
            Err((KeptCode::UnreadableObject, format!("{} cannot be read, and might protect it", object.describe())))
        })
    }

    fn add_pods(&self, candidate: &mut Candidate<'a>) -> Result<(), Stay> {
        let world = self.problem.world;
        let mut holders = Vec::new();
        for &(pod, shape) in &world.nodes[candidate.node].pods {
            let budgets = self.budgets.of(pod);
            match fate(world, world.nodes[candidate.node].node, pod, !budgets.is_empty()) {
                Fate::Ends => continue,
                Fate::Holds(why) => holders.push((pod.id(), why)),
                _ if budgets.len() > 1 => {
                    let names = listed(budgets.iter().map(|id| self.budgets.name(*id)));
                    holders
                        .push((pod.id(), format!("has several disruption budgets ({names}), so it cannot be evicted")));
                }
                Fate::Moves => candidate.pods.push((pod, shape)),
                Fate::Evicted => {}
            }
            candidate.budgets.extend(budgets);
        }
        if let Some(((namespace, name), why)) = holders.into_iter().min() {
            return Err((KeptCode::BlockedByPod, format!("pod {namespace}/{name} {why}")));
        }
        let size = |shape| {
            let requests = &world.rules.shape(shape).traits.requests;
            (requests.cpu(), requests.memory())
        };
        candidate.pods.sort_unstable_by(|a, b| size(b.1).cmp(&size(a.1)).then_with(|| a.0.id().cmp(&b.0.id())));
        candidate.budgets.sort_unstable();
        Ok(())
    }

    /// The member without which the group would be tried again for pods that it cannot take.
    fn evidence(&self, id: GroupId) -> Option<usize> {
        let (world, group) = (self.problem.world, &self.problem.world.groups[id]);
        let is_recent = |member: &Member| world.now.seconds_since(member.born) < HOUR;
        let newest = group.members.iter().position(|member| !member.terminating)?;
        if group.members[newest].state == State::Overdue && is_recent(&group.members[newest]) {
            return Some(newest);
        }
        let witness = group.members.iter().position(|member| member.state == State::Witness)?;
        let (node, declared) = (group.members[witness].node?, group.declared.as_ref()?);
        let promised = declared.machine(&declared.zones[0]);

        // A job's pods come and go, so a false declaration counts for an hour even with none pending.
        let is_false = promised.labels.iter().any(|(key, value)| {
            group.spec.template.labels.contains(key)
                && !declared.varies(key)
                && node.metadata.labels.get(key).is_some_and(|it| it != value)
        }) || promised
            .allocatable
            .extended()
            .any(|(name, _)| node.allocatable().get(name).is_none_or(|it| it.units() == 0))
            || (group.spec.template.taints.is_some()
                && transient::lasting(node, &world.snapshot.options)
                    .any(|it| it.repels() && !promised.taints.contains(it)));

        let offers = world.offers_of[id].clone();
        let is_remembered = |demand| self.problem.in_vain.get(&(id, demand)).is_some_and(|it| it.is_remembered);
        let refused = (0..self.problem.demands.len()).filter(|it| self.draft.left[*it] > 0 && !is_remembered(*it));
        let would_restart = refused.map(|it| &self.problem.demands[it]).any(|demand| {
            let (traits, access) = (&demand.shape.traits, &demand.access[offers.clone()]);
            let is_offered = |offer: usize| {
                demand.access[offer] == Access::Open && traits.requests.fits_in(&world.offers[offer].blueprint.room)
            };
            access.iter().any(|it| matches!(it, Access::Refuted | Access::InVain | Access::Doubtful))
                || (!offers.clone().any(is_offered) && offers.clone().any(|it| world.declaration_promises(it, traits)))
        });
        (would_restart || (is_false && is_recent(&group.members[witness]))).then_some(witness)
    }
}
