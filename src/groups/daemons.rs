//! The pods that are on a node before the scheduler puts any there.

use std::cmp::max_by_key;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::ResolvedGroup;
use crate::fit::filters::taints;
use crate::fit::{Amounts, Catalog, FirstMiss, NodeTraits, PodTraits, ShapeId, requests};
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::well_known::{DAEMON_POD_GENERATION, DAEMON_SET_GENERATION};
use crate::model::k8s::{DaemonSet, Metadata, Object, Pod};

#[derive(Clone, Debug)]
pub struct Daemon {
    /// `namespace/name` of the daemon set or the static pod.
    pub name: Text,
    pub shape: ShapeId,
    /// What a daemon set's template asks for, which is all that is known once no pod of it runs.
    pub template_requests: Amounts,
}

impl Daemon {
    /// `least` is what all of the set's pods ask for. Where its template is silent, admission has filled that in.
    fn of_set(set: &DaemonSet, least: Option<Amounts>, catalog: &mut Catalog) -> Self {
        let template = &set.spec.template;
        let template_requests = requests::of_spec(&template.spec);
        let mut requests = least.unwrap_or_default();
        for (name, amount) in template_requests.iter().filter(|(_, amount)| *amount > 0) {
            requests.set_quantity(name, Amounts::quantity(name, amount));
        }
        let metadata = Metadata { namespace: set.metadata.namespace().into(), ..template.metadata.clone() };
        let traits = catalog.traits(&metadata, &template.spec, requests);
        let shape = catalog.add(PodTraits { tolerations: taints::of_daemon(&template.spec), ..traits });
        Self { name: set.key().into(), shape, template_requests }
    }

    /// As on nodes where its pod asks for `seen`. Admission can raise a pod's requests above its template's.
    fn like_its_pod(&self, mut seen: Amounts, catalog: &mut Catalog) -> Self {
        seen.raise_to(&self.template_requests);
        let traits = catalog.get(self.shape);
        let shape = if seen == traits.requests {
            self.shape
        } else {
            catalog.add(PodTraits { requests: seen, ..traits.clone() })
        };
        Self { shape, ..self.clone() }
    }

    fn without_set(name: Text, shape: ShapeId) -> Self {
        Self { name, shape, template_requests: Amounts::default() }
    }
}

pub struct Daemons<'a> {
    /// In the order of their names, each as it would be on a node of a group that shows nothing of it.
    sets: Vec<Daemon>,
    /// By node: the pods that were made from their set's present template, each with the index of that set.
    pods: HashMap<&'a Text, Vec<(usize, &'a Pod, ShapeId)>>,
    /// Mirror pods, and daemon pods whose set is not in the snapshot, by node.
    setless: HashMap<&'a Text, Vec<Daemon>>,
}

impl<'a> Daemons<'a> {
    /// `bound` holds every bound pod, with its shape.
    pub fn new(snapshot: &'a Snapshot, bound: &[(&'a Pod, ShapeId)], catalog: &mut Catalog) -> Self {
        let all: HashSet<_> = snapshot.daemon_sets.each().map(Object::id).collect();
        let makes_pods =
            |set: &&DaemonSet| set.metadata.deleted.is_none() && set.spec.template.spec.node_name.is_empty();
        let mut sets: Vec<_> = snapshot.daemon_sets.each().filter(makes_pods).collect();
        sets.sort_by_cached_key(|set| set.key());
        let indices: HashMap<_, _> = sets.iter().map(|set| set.id()).zip(0_usize..).collect();
        let mut least = vec![None::<Amounts>; sets.len()];
        let mut pods = HashMap::<_, Vec<_>>::default();
        let mut setless = HashMap::<_, Vec<_>>::default();
        for &(pod, shape) in bound.iter().filter(|(pod, _)| pod.is_node_bound()) {
            let id = pod.daemon_set().map(|set| (pod.metadata.namespace(), set.as_str()));
            if let Some(id) = id.filter(|id| all.contains(id)) {
                let Some(&set) = indices.get(&id).filter(|set| is_up_to_date(pod, sets[**set])) else { continue };
                let requests = requests_of(pod, shape, catalog);
                least[set].get_or_insert_with(|| requests.clone()).lower_to(&requests);
                pods.entry(&pod.spec.node_name).or_default().push((set, pod, shape));
            } else if pod.metadata.deleted.is_none() {
                let shape = if pod.has_resource_claims() { catalog.add_successor(pod) } else { shape };
                setless.entry(&pod.spec.node_name).or_default().push(Daemon::without_set(Self::name_of(pod), shape));
            }
        }
        let sets = sets.into_iter().zip(least).map(|(set, least)| Daemon::of_set(set, least, catalog)).collect();
        Self { sets, pods, setless }
    }

    /// What the copies of a daemon or mirror pod on different nodes have in common.
    pub fn name_of(pod: &Pod) -> Text {
        let own = &pod.metadata.name;
        let without_node = own.strip_suffix(pod.spec.node_name.as_str()).map(|name| name.trim_end_matches('-'));
        let owner = pod.daemon_set().or(pod.metadata.controller().filter(|_| !pod.is_mirror()).map(|it| &it.name));
        let name = owner.map(Text::as_str).or(without_node).unwrap_or(own);
        format!("{}/{name}", pod.metadata.namespace()).into()
    }

    pub fn sets(&self) -> &[Daemon] {
        &self.sets
    }

    /// The daemon sets that would run on `node`, each like its newest pod in the group, and what the group's current
    /// nodes run besides.
    pub fn on(&self, node: &NodeTraits, group: &ResolvedGroup, catalog: &mut Catalog) -> Vec<Daemon> {
        let mut newest = HashMap::default();
        for &(set, pod, shape) in group.current_nodes().filter_map(|node| self.pods.get(node.name())).flatten() {
            let size = |shape| {
                let requests = &catalog.get(shape).requests;
                (requests.cpu(), requests.memory())
            };
            let known = newest.entry(set).or_insert((pod, shape));
            *known = max_by_key(*known, (pod, shape), |(pod, shape)| (pod.metadata.created, size(*shape), pod.id()));
        }
        let mut daemons = Vec::new();
        for (index, set) in self.sets.iter().enumerate() {
            if Self::selects(catalog.get(set.shape), node) {
                daemons.push(match newest.get(&index) {
                    Some(&(pod, shape)) => set.like_its_pod(requests_of(pod, shape, catalog), catalog),
                    None => set.clone(),
                });
            }
        }
        let mut seen = BTreeMap::<&Text, PodTraits>::new();
        for daemon in group.current_nodes().filter_map(|node| self.setless.get(node.name())).flatten() {
            let traits = catalog.get(daemon.shape);
            seen.entry(&daemon.name).or_insert_with(|| traits.clone()).requests.raise_to(&traits.requests);
        }
        daemons.extend(seen.into_iter().map(|(name, traits)| Daemon::without_set(name.clone(), catalog.add(traits))));
        daemons
    }

    /// The controller looks at labels and taints only.
    pub fn selects(daemon: &PodTraits, node: &NodeTraits) -> bool {
        let misses = &mut FirstMiss;
        taints::check(&daemon.tolerations, &node.taints, misses).is_continue()
            && daemon.node_rules.check(&node.name, &node.labels, misses).is_continue()
    }
}

fn is_up_to_date(pod: &Pod, set: &DaemonSet) -> bool {
    let generations =
        pod.metadata.labels.get(DAEMON_POD_GENERATION).zip(set.metadata.annotations.get(DAEMON_SET_GENERATION));
    generations.is_none_or(|(own, present)| own == present)
}

/// Without its devices, which the daemon claims anew on each node.
fn requests_of(pod: &Pod, shape: ShapeId, catalog: &Catalog) -> Amounts {
    if pod.has_resource_claims() { requests::of_pod(pod) } else { catalog.get(shape).requests.clone() }
}
