//! The pods that are on a node before the scheduler puts any there.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::ResolvedGroup;
use crate::fit::filters::taints;
use crate::fit::{Amounts, Catalog, FirstMiss, NodeTraits, PodTraits, ShapeId, requests};
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::Pod;

#[derive(Clone, Debug)]
pub struct Daemon {
    /// `namespace/name` of the daemon set or the static pod.
    pub name: Text,
    pub shape: ShapeId,
    /// What a daemon set's template asks for, which is all that is known once no pod of it runs.
    pub template_requests: Amounts,
}

impl Daemon {
    fn without_set(name: Text, shape: ShapeId) -> Self {
        Self { name, shape, template_requests: Amounts::default() }
    }
}

pub struct Daemons<'a> {
    /// In the order of their names.
    sets: Vec<Daemon>,
    /// Mirror pods, and daemon pods whose set is not in the snapshot, by node.
    setless: HashMap<&'a Text, Vec<Daemon>>,
}

impl<'a> Daemons<'a> {
    /// `bound` holds every bound pod, with its shape.
    pub fn new(snapshot: &'a Snapshot, bound: &[(&'a Pod, ShapeId)], catalog: &mut Catalog) -> Self {
        let sets = snapshot.daemon_sets.each();
        let mut live: HashMap<_, _> =
            sets.clone().map(|set| ((set.metadata.namespace(), &set.metadata.name), Amounts::default())).collect();
        let mut setless = HashMap::<_, Vec<_>>::default();
        for &(pod, shape) in bound.iter().filter(|(pod, _)| pod.is_node_bound()) {
            // Admission can raise a pod's requests above its template's.
            match pod.daemon_set().and_then(|set| live.get_mut(&(pod.metadata.namespace(), set))) {
                Some(most) if pod.has_resource_claims() => most.raise_to(&requests::of_pod(pod)),
                Some(most) => most.raise_to(&catalog.get(shape).requests),
                None if pod.metadata.deleted.is_some() => {}
                None => {
                    let shape = if pod.has_resource_claims() { catalog.add_successor(pod) } else { shape };
                    setless.entry(&pod.spec.node_name).or_default().push(Daemon::without_set(Self::name_of(pod), shape))
                }
            }
        }
        let mut sets: Vec<_> = sets
            .filter(|set| set.metadata.deleted.is_none() && set.spec.template.spec.node_name.is_empty())
            .map(|set| {
                let namespace = set.metadata.namespace();
                let template = &set.spec.template;
                let template_requests = requests::of_spec(&template.spec);
                let mut requests = template_requests.clone();
                requests.raise_to(&live[&(namespace, &set.metadata.name)]);
                let metadata = crate::model::k8s::Metadata { namespace: namespace.into(), ..template.metadata.clone() };
                let traits = catalog.traits(&metadata, &template.spec, requests);
                let traits = PodTraits { tolerations: taints::of_daemon(&template.spec), ..traits };
                Daemon {
                    name: format!("{namespace}/{}", set.metadata.name).into(),
                    shape: catalog.add(traits),
                    template_requests,
                }
            })
            .collect();
        sets.sort_by(|a, b| a.name.cmp(&b.name));
        Self { sets, setless }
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

    /// The daemon sets that would run on `node`, and what the group's current nodes run besides.
    pub fn on(&self, node: &NodeTraits, group: &ResolvedGroup, catalog: &mut Catalog) -> Vec<Daemon> {
        let runs = |set: &&Daemon| Self::selects(catalog.get(set.shape), node);
        let mut daemons: Vec<_> = self.sets.iter().filter(runs).cloned().collect();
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
