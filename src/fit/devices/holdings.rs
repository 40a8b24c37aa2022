//! The devices that the pods in a cluster have.

use std::borrow::Cow;

use foldhash::HashMap;

use super::allocator::{Reach, Site};
use super::device_set::{NodeDevices, Share};
use super::diagnosis::diagnose;
use super::miss::{DeviceMiss, Shortage};
use super::needs::{Claim, DeviceNeeds, MOST_CONSUMERS, Request};
use super::rules::DeviceRules;
use super::usage::Usage;
use crate::fit::Amounts;
use crate::model::Text;

type Shares = Vec<(Reach, Share)>;

/// A pod and a node, as far as devices matter.
#[derive(Clone, Copy)]
pub struct Pairing<'p> {
    pub rules: &'p DeviceRules,
    pub node: usize,
    pub devices: Option<&'p NodeDevices>,
    pub needs: Option<&'p DeviceNeeds>,
    pub requests: &'p Amounts,
}

#[derive(Debug, Default)]
pub struct Holdings {
    /// By node. Most clusters have none.
    nodes: HashMap<usize, NodeHoldings>,
    network: Usage,
    shared: HashMap<Text, SharedClaim>,
    no_devices: NodeDevices,
}

#[derive(Debug, Default)]
struct NodeHoldings {
    usage: Usage,
    pods: Vec<PodHolding>,
}

#[derive(Debug)]
struct PodHolding {
    shape: u32,
    shares: Shares,
    /// It was put there although the devices that were left did not do. What it will take is not known.
    is_unserved: bool,
}

#[derive(Debug)]
struct SharedClaim {
    users: usize,
    /// Where its first pod went.
    node: usize,
    shares: Shares,
}

impl<'p> Pairing<'p> {
    /// Whether there is anything to allocate or to hold.
    #[inline]
    pub fn involves_devices(&self) -> bool {
        self.needs.is_some() || self.extended_resources().next().is_some()
    }

    #[inline]
    fn extended_resources(&self) -> impl Iterator<Item = Request> + use<'p> {
        let requests = self.requests;
        let served = self.devices.into_iter().flat_map(|devices| &devices.resources);
        served.filter(move |(name, _)| requests.get(name) > 0).map(move |(name, selection)| Request {
            name: name.clone(),
            selection: *selection,
            count: Some(requests.get(name) as usize),
            ..Request::default()
        })
    }

    fn own_claims(&self) -> &'p [Claim] {
        self.needs.map_or(&[], |needs| &needs.claims)
    }
}

impl Holdings {
    pub fn new(rules: &DeviceRules) -> Self {
        Self { network: Usage::of(&rules.network, &rules.reserved_in(&rules.network)), ..Self::default() }
    }

    pub fn add_node(&mut self, node: usize, devices: &NodeDevices) {
        self.nodes.insert(node, NodeHoldings { usage: Usage::of(&devices.own, &devices.reserved), pods: Vec::new() });
    }

    pub fn remove_node(&mut self, node: usize) {
        self.nodes.remove(&node);
    }

    /// A daemon that gets no device stays pending, and keeps none from other pods.
    pub fn forget_unserved(&mut self, node: usize) {
        self.nodes.get_mut(&node).into_iter().flat_map(|it| &mut it.pods).for_each(|pod| pod.is_unserved = false);
    }

    /// The pod's claims that no other pod has had allocated, and one for the extended resources that devices serve.
    fn open_claims<'p>(&self, pairing: &Pairing<'p>) -> Vec<Cow<'p, Claim>> {
        let mut claims: Vec<_> =
            pairing.own_claims().iter().filter(|it| self.decided(it).is_none()).map(Cow::Borrowed).collect();
        // A bound pod has a claim for those already.
        if pairing.needs.is_none_or(|needs| needs.held.is_empty()) {
            let requests: Vec<_> = pairing.extended_resources().map(|request| vec![request]).collect();
            let claim =
                (!requests.is_empty()).then(|| Claim { name: "resources".into(), requests, ..Claim::default() });
            claims.extend(claim.map(Cow::Owned));
        }
        claims
    }

    fn decided(&self, claim: &Claim) -> Option<&SharedClaim> {
        self.shared.get(claim.shared_as.as_ref()?)
    }

    fn with_site<T>(&self, pairing: &Pairing, then: impl FnOnce(Site) -> T) -> T {
        let unused = Usage::default();
        let own = self.nodes.get(&pairing.node).map_or(&unused, |it| &it.usage);
        then(pairing.rules.site(pairing.devices.unwrap_or(&self.no_devices), own, &self.network))
    }

    /// A shared claim that the pod cannot use on this node.
    fn claim_out_of_reach<'p>(&self, pairing: &Pairing<'p>) -> Option<&'p Claim> {
        let is_reached = |shared: &SharedClaim, (reach, share): &(Reach, Share)| match reach {
            Reach::Own => shared.node == pairing.node,
            Reach::Network => pairing.devices.is_some_and(|it| it.reaches.binary_search(&share.device).is_ok()),
        };
        let is_usable = |it: &SharedClaim| it.users < MOST_CONSUMERS && it.shares.iter().all(|one| is_reached(it, one));
        pairing.own_claims().iter().find(|claim| self.decided(claim).is_some_and(|shared| !is_usable(shared)))
    }

    pub fn can_serve(&self, pairing: &Pairing) -> bool {
        let claims = self.open_claims(pairing);
        let claims: Vec<_> = claims.iter().map(AsRef::as_ref).collect();
        let is_overbooked = self.nodes.get(&pairing.node).is_some_and(|it| it.pods.iter().any(|pod| pod.is_unserved));
        self.claim_out_of_reach(pairing).is_none()
            && (claims.is_empty()
                || (!is_overbooked && self.with_site(pairing, |site| matches!(site.allocate(&claims), Ok(Some(_))))))
    }

    /// Why [`Self::can_serve`] is false.
    pub fn miss(&self, pairing: &Pairing) -> DeviceMiss {
        if let Some(claim) = self.claim_out_of_reach(pairing) {
            return DeviceMiss::new(&claim.name, "", Shortage::AllocatedElsewhere);
        }
        let claims = self.open_claims(pairing);
        self.with_site(pairing, |site| diagnose(site, &claims.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
    }

    pub fn add_pod(&mut self, pairing: &Pairing, shape: u32) {
        let claims = self.open_claims(pairing);
        let claims: Vec<_> = claims.iter().map(AsRef::as_ref).collect();
        let (picks, mut shares) = self.with_site(pairing, |site| {
            let held = pairing.needs.iter().flat_map(|needs| &needs.held).filter_map(|device| {
                [Reach::Own, Reach::Network].into_iter().find_map(|it| Some((it, site.set(it).0.share_of(device)?)))
            });
            (site.allocate(&claims).ok().flatten(), held.collect::<Shares>())
        });
        for name in pairing.own_claims().iter().filter_map(|claim| claim.shared_as.clone()) {
            self.shared
                .entry(name)
                .or_insert(SharedClaim { users: 0, node: pairing.node, shares: Vec::new() })
                .users += 1;
        }
        self.change(pairing, &shares, true);
        let is_unserved = picks.is_none();
        for pick in picks.into_iter().flatten().filter(|pick| !pick.request.admin_access) {
            let share = (pick.reach, pick.share);
            self.change(pairing, std::slice::from_ref(&share), true);
            match claims[pick.claim].shared_as.as_ref().and_then(|name| self.shared.get_mut(name)) {
                Some(shared) => shared.shares.push(share),
                None => shares.push(share),
            }
        }
        self.nodes.entry(pairing.node).or_default().pods.push(PodHolding { shape, shares, is_unserved });
    }

    pub fn remove_pod(&mut self, pairing: &Pairing, shape: u32) {
        let Some(pods) = self.nodes.get_mut(&pairing.node).map(|node| &mut node.pods) else { return };
        let Some(position) = pods.iter().rposition(|it| it.shape == shape) else { return };
        let mut shares = pods.remove(position).shares;
        for name in pairing.own_claims().iter().filter_map(|claim| claim.shared_as.as_ref()) {
            match self.shared.get_mut(name).filter(|shared| shared.users > 1) {
                Some(shared) => shared.users -= 1,
                None => {
                    // A pod that was put elsewhere regardless cannot free the first node's devices.
                    let Some(SharedClaim { node, shares: all, .. }) = self.shared.remove(name) else { continue };
                    shares
                        .extend(all.into_iter().filter(|(reach, _)| node == pairing.node || *reach == Reach::Network));
                }
            }
        }
        self.change(pairing, &shares, false);
    }

    fn change(&mut self, pairing: &Pairing, shares: &[(Reach, Share)], is_taken: bool) {
        for (reach, share) in shares {
            let (set, usage) = match (reach, pairing.devices) {
                (Reach::Own, Some(devices)) => (&devices.own, &mut self.nodes.entry(pairing.node).or_default().usage),
                _ => (&pairing.rules.network, &mut self.network),
            };
            if is_taken { usage.take(set, share) } else { usage.release(set, share) }
        }
    }
}
