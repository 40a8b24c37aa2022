//! The volumes that a claim could still bind to, by where they are.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::volume_needs::{Candidates, SiteId, VolumeId};
use crate::cancel;
use crate::fit::filters::node_affinity;
use crate::fit::index::SelectorIndex;
use crate::model::Labels;
use crate::model::k8s::{NodeSelector, PersistentVolume};

#[derive(Debug, Default)]
pub struct FreeVolumes {
    /// By site: the node affinity.
    sites: Vec<Option<NodeSelector>>,
    site_index: SelectorIndex,
    /// By volume. Only those in some pool have one.
    site_of: Vec<Option<SiteId>>,
    /// By pool, smallest first.
    pools: Vec<Vec<VolumeId>>,
    /// By pool and site, smallest first.
    volumes: HashMap<(usize, SiteId), Vec<VolumeId>>,
}

impl FreeVolumes {
    /// Each pool holds indices into `volumes`, in order.
    pub(super) fn new(volumes: &[&PersistentVolume], pools: impl Iterator<Item = Vec<VolumeId>>) -> Self {
        let mut free = Self { site_of: vec![None; volumes.len()], pools: pools.collect(), ..Self::default() };
        let mut sites = IndexSet::<_, RandomState>::default();
        for (pool, members) in free.pools.iter().enumerate() {
            cancel::check();
            for &volume in members {
                let affinity = &volumes[volume].spec.node_affinity.required;
                let site = *free.site_of[volume].get_or_insert_with(|| sites.insert_full(affinity).0);
                free.volumes.entry((pool, site)).or_default().push(volume);
            }
        }
        let needs = sites.iter().enumerate().flat_map(|(site, affinity)| {
            let terms = affinity.as_ref().map_or_else(|| vec![Vec::new()], node_affinity::needed_labels);
            terms.into_iter().map(move |labels| (site, labels))
        });
        Self { site_index: SelectorIndex::new(needs), sites: sites.iter().copied().cloned().collect(), ..free }
    }

    /// In order.
    pub(super) fn sites_reached_from(&self, node: &Labels) -> Vec<SiteId> {
        let is_reached =
            |site: &SiteId| self.sites[*site].as_ref().is_none_or(|it| node_affinity::matches(it, None, node));
        self.site_index.might_match(node.iter()).filter(is_reached).collect()
    }

    /// `sites` are in order.
    pub fn is_at_one_of(&self, volume: VolumeId, sites: &[SiteId]) -> bool {
        self.site_of[volume].is_some_and(|site| sites.binary_search(&site).is_ok())
    }

    /// Smallest first.
    pub fn at(&self, site: SiteId, candidates: Candidates) -> &[VolumeId] {
        self.volumes.get(&(candidates.pool, site)).map_or(&[], |volumes| large_enough(volumes, candidates))
    }

    /// The sites of the candidates that are not `taken`.
    pub fn sites_of(&self, candidates: Candidates, taken: &FixedBitSet) -> FixedBitSet {
        let mut sites = FixedBitSet::with_capacity(self.sites.len());
        let left =
            large_enough(&self.pools[candidates.pool], candidates).iter().filter(|volume| !taken.contains(**volume));
        left.filter_map(|volume| self.site_of[*volume]).for_each(|site| sites.insert(site));
        sites
    }
}

fn large_enough(volumes: &[VolumeId], candidates: Candidates) -> &[VolumeId] {
    &volumes[volumes.partition_point(|volume| *volume < candidates.smallest)..]
}
