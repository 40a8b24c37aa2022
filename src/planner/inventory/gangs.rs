//! Which pods belong to a gang, and how many more of them must have a place before any can run.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::pod_set::{PodSet, Purpose, Quorum, TaskCounts, Verdict};
use crate::model::api::{ReservationCode, Snapshot};
use crate::model::k8s::well_known::{COSCHEDULING_GROUP, VOLCANO_GROUP};
use crate::model::k8s::{Object, Pod, PodGroup};

/// The namespace, the name and the API group of its PodGroup.
pub type GangId<'a> = (&'a str, &'a str, &'a str);

pub struct Gangs<'a> {
    groups: HashMap<GangId<'a>, &'a PodGroup>,
    /// The unfinished members of each gang that has a pending one.
    waiting: BTreeMap<GangId<'a>, Vec<&'a Pod>>,
}

impl<'a> Gangs<'a> {
    /// `pending` are the snapshot's pods that need a place.
    pub fn new(snapshot: &'a Snapshot, pending: &[&'a Pod]) -> Self {
        let groups = snapshot.pod_groups.each().map(|it| ((it.id().0, it.id().1, it.api_group()), it)).collect();
        let mut gangs = Self { groups, waiting: BTreeMap::new() };
        let mut waiting: BTreeMap<_, _> = pending.iter().filter_map(|pod| Some((gangs.of(pod)?, Vec::new()))).collect();
        if !waiting.is_empty() {
            for pod in snapshot.pods.each().filter(|pod| !pod.is_finished() && pod.metadata.deleted.is_none()) {
                gangs.of(pod).and_then(|id| waiting.get_mut(&id)).into_iter().for_each(|members| members.push(pod));
            }
        }
        gangs.waiting = waiting;
        gangs
    }

    /// `None` if the pod can run alone.
    pub fn of(&self, pod: &'a Pod) -> Option<GangId<'a>> {
        let id = match &pod.spec.scheduling_group {
            Some(group) => (pod.id().0, group.name.as_str(), PodGroup::OF_KUBERNETES),
            None if self.groups.is_empty() => return None,
            None => named_by_metadata(pod)?,
        };
        // Only Kubernetes' own scheduler holds a pod back whose group is missing.
        let binds_its_pods = |group: &PodGroup| group.minimum() > 1 || group.is_confined();
        self.group(id).map_or(id.2 == PodGroup::OF_KUBERNETES, binds_its_pods).then_some(id)
    }

    /// The PodGroup that the pod names, if the snapshot lacks it. It may only be hidden from the caller.
    pub fn unknown_group_of(&self, pod: &'a Pod) -> Option<&'a str> {
        named_by_metadata(pod).filter(|id| self.group(*id).is_none()).map(|(_, name, _)| name)
    }

    fn group(&self, (namespace, name, api_group): GangId<'a>) -> Option<&'a PodGroup> {
        [api_group, ""].into_iter().find_map(|it| self.groups.get(&(namespace, name, it)).copied())
    }

    /// The gangs of which the scheduler has refused a member. It does not mark those members that would fit.
    pub fn refused(&self) -> impl Iterator<Item = GangId<'a>> {
        self.waiting.iter().filter(|(_, all)| all.iter().any(|pod| pod.unschedulable().is_some())).map(|(id, _)| *id)
    }

    /// A set, as yet without pods, for each gang that has too few members running.
    pub fn incomplete(&self) -> impl Iterator<Item = (GangId<'a>, PodSet)> {
        self.waiting.iter().filter_map(|(id, members)| {
            let group = self.group(*id);
            let created = group.and_then(|group| group.metadata.created);
            let set = PodSet::new(Purpose::Gang, format!("{}/{}", id.0, id.1), created);
            let invalid = |problem| Some(Verdict::new(ReservationCode::Invalid, problem));
            let Some(group) = group else { return Some((*id, PodSet { verdict: invalid("does not exist"), ..set })) };
            if group.is_confined() && members.iter().map(|pod| pod.copies()).sum::<usize>() > 1 {
                let verdict = invalid("must stay in one topology domain, which scaleplan does not model");
                return Some((*id, PodSet { verdict, ..set }));
            }
            let quorums = quorums(group, members);
            (!quorums.is_empty()).then_some((*id, PodSet { quorums, ..set }))
        })
    }
}

pub fn named_by_metadata(pod: &Pod) -> Option<GangId<'_>> {
    let by_label = pod.metadata.labels.get(COSCHEDULING_GROUP).map(|name| (name, PodGroup::OF_COSCHEDULING));
    let by_annotation = || pod.metadata.annotations.get(VOLCANO_GROUP).map(|name| (name, PodGroup::OF_VOLCANO));
    by_label.or_else(by_annotation).map(|(name, api_group)| (pod.id().0, name.as_str(), api_group))
}

/// Less the members that are bound. Volcano also counts those that have succeeded, but does not say of which task.
fn quorums(group: &PodGroup, members: &[&Pod]) -> Vec<Quorum> {
    let succeeded = if group.api_group() == PodGroup::OF_VOLCANO { group.status.succeeded as usize } else { 0 };
    let all = Quorum { task: Default::default(), needed: group.minimum() };
    let tasks =
        group.spec.min_task_member.entries().map(|(task, least)| Quorum { task, needed: least.max(0) as usize });
    // Volcano skips the tasks' minimums of an elastic job, whose own minimum is below their sum.
    let mut tasks: Vec<_> = tasks.collect();
    if all.needed < tasks.iter().map(|task| task.needed).fold(0, usize::saturating_add) {
        tasks.clear();
    }
    let bound = members.iter().filter(|pod| pod.is_bound()).flat_map(|pod| std::iter::repeat_n(*pod, pod.copies()));
    let bound = TaskCounts::of(bound);
    let open = [all]
        .into_iter()
        .chain(tasks)
        .map(|quorum| Quorum { needed: quorum.needed.saturating_sub(bound.towards(&quorum) + succeeded), ..quorum });
    open.filter(|quorum| quorum.needed > 0).collect()
}
