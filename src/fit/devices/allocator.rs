//! Finds devices for a pod's claims on one node: all together, by backtracking, and the first solution wins.

use std::ops::ControlFlow;

use super::cel::Failure;
use super::device_set::{DeviceSet, NodeDevices, Published, Share};
use super::needs::{Claim, MOST_DEVICES, Request};
use super::selectors::{Selectors, Verdict};
use super::usage::Usage;
use crate::fit::filters::taints::tolerates_all;
use crate::model::Text;

/// Devices tried for one pod on one node. The scheduler gives up too, after ten seconds.
const MOST_STEPS: usize = 20_000;

/// Which of the two sets a device is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Own,
    Network,
}

/// The devices that one node reaches, and how much of them is in use.
#[derive(Clone, Copy)]
pub struct Site<'s> {
    pub selectors: &'s Selectors,
    pub node: &'s NodeDevices,
    pub own_usage: &'s Usage,
    pub network: &'s DeviceSet,
    pub network_usage: &'s Usage,
}

/// A device for a request.
#[derive(Clone, Debug)]
pub struct Pick<'c> {
    /// An index into the claims.
    pub claim: usize,
    pub request: &'c Request,
    pub reach: Reach,
    pub share: Share,
}

/// Why a search ended without an answer.
#[derive(Debug)]
pub enum Stop<'c> {
    SelectorFails { claim: usize, request: &'c Request, selector: Text, failure: Failure },
    OutOfSteps,
}

impl<'s> Site<'s> {
    pub fn set(self, reach: Reach) -> (&'s DeviceSet, &'s Usage) {
        match reach {
            Reach::Own => (&self.node.own, self.own_usage),
            Reach::Network => (self.network, self.network_usage),
        }
    }

    pub fn get(self, reach: Reach, device: usize) -> Published<'s> {
        self.set(reach).0.get(device)
    }

    /// Each device in reach, with what the request's selectors say of it.
    pub fn judged(self, request: &Request) -> impl Iterator<Item = (Reach, usize, Verdict)> + use<'s> {
        let own = self.node.own.verdicts(self.selectors, request.selection);
        let own = (0..own.len()).map(move |device| (Reach::Own, device, own[device].clone()));
        let network = (!self.node.reaches.is_empty()).then(|| self.network.verdicts(self.selectors, request.selection));
        let reached = self.node.reaches.iter();
        own.chain(reached.filter_map(move |it| Some((Reach::Network, *it, network.as_ref()?[*it].clone()))))
    }

    /// What the request would take of the device. `None` if that is too small, or its policy forbids the amount.
    pub fn share_for(self, request: &Request, reach: Reach, device: usize) -> Option<Share> {
        let published = self.get(reach, device);
        let has_enough = request.capacity.iter().all(|(name, asked)| {
            published.look_up(&published.device.capacity, name).is_some_and(|capacity| capacity.value >= *asked)
        });
        let amounts = published.capacities().map(|(stock, name, capacity)| {
            Some((stock, capacity.taken_by(published.look_up(&request.capacity, name).copied())?))
        });
        Some(Share { device, amounts: amounts.collect::<Option<_>>().filter(|_| has_enough)? })
    }

    pub fn tolerates(self, pick: &Pick) -> bool {
        tolerates_all(&pick.request.tolerations, &self.get(pick.reach, pick.share.device).device.taints)
    }

    /// Whether the device can be had beside the allocations that exist, and the earlier picks for the same pod.
    pub fn is_free(self, pick: &Pick, earlier: &[Pick]) -> bool {
        let (set, usage) = self.set(pick.reach);
        let device = set.get(pick.share.device);
        let nearby = earlier.iter().filter(|other| other.reach == pick.reach);
        let mut same = nearby.clone().filter(|other| other.share.device == pick.share.device);
        if pick.request.admin_access {
            return same.all(|other| other.claim != pick.claim);
        }
        let is_in_use = usage.is_in_use(pick.share.device) || same.any(|other| !other.request.admin_access);
        if is_in_use && !device.device.is_shareable {
            return false;
        }
        let draws = if is_in_use { &[][..] } else { device.draws };
        if draws.is_empty() && pick.share.amounts.is_empty() {
            return true;
        }
        let mut after = usage.clone();
        nearby.filter(|other| !other.request.admin_access).for_each(|other| after.take(set, &other.share));
        after.take(set, &pick.share);
        draws.iter().chain(&pick.share.amounts).all(|(stock, _)| after.used(*stock) <= set.stock(*stock).into())
    }

    fn keeps_constraints(self, claim: &Claim, pick: &Pick, earlier: &[Pick]) -> bool {
        claim.constraints.iter().filter(|constraint| pick.request.is_under(constraint)).all(|constraint| {
            let must_match = !constraint.match_attribute.is_empty();
            let name = if must_match { &constraint.match_attribute } else { &constraint.distinct_attribute };
            let value = |pick: &Pick| self.get(pick.reach, pick.share.device).attribute(name);
            let own = value(pick);
            let mut others = earlier.iter().filter(|it| it.claim == pick.claim && it.request.is_under(constraint));
            own.is_some() && others.all(|other| (value(other) == own) == must_match)
        })
    }

    /// `None` if the claims cannot all be served.
    pub fn allocate<'c>(self, claims: &[&'c Claim]) -> Result<Option<Vec<Pick<'c>>>, Stop<'c>> {
        let mut requests = Vec::new();
        for (index, claim) in claims.iter().enumerate() {
            for alternatives in &claim.requests {
                let choices = alternatives.iter().filter_map(|request| self.choice(index, request).transpose());
                let choices: Vec<_> = choices.collect::<Result<_, _>>()?;
                if choices.is_empty() {
                    return Ok(None);
                }
                requests.push(choices);
            }
        }
        if self.has_too_few_for(&requests) {
            return Ok(None);
        }
        let mut search = Search { site: self, claims, picks: Vec::new(), steps: 0 };
        match search.serve(&requests) {
            ControlFlow::Break(End::Solved) => Ok(Some(search.picks)),
            ControlFlow::Break(End::OutOfSteps) => Err(Stop::OutOfSteps),
            ControlFlow::Continue(()) => Ok(None),
        }
    }

    /// `None` if the request could not be served even alone.
    fn choice<'c>(self, claim: usize, request: &'c Request) -> Result<Option<Choice<'c>>, Stop<'c>> {
        let mut matching = 0;
        let mut candidates = Vec::new();
        for (reach, device, verdict) in self.judged(request) {
            match verdict {
                Verdict::Refused(_) => {}
                Verdict::Matches => {
                    let Some(share) = self.share_for(request, reach, device) else { continue };
                    matching += 1;
                    let pick = Pick { claim, request, reach, share };
                    candidates.extend(Some(pick).filter(|pick| self.tolerates(pick) && self.is_free(pick, &[])));
                }
                // The scheduler does not try a selector on a device that it cannot have.
                Verdict::Fails(..)
                    if request.count.is_some() && !request.admin_access && self.set(reach).1.is_in_use(device) => {}
                Verdict::Fails(position, failure) => {
                    let selector = self.selectors.text(request.selection, position);
                    return Err(Stop::SelectorFails { claim, request, selector, failure });
                }
            }
        }
        let count = request.count.unwrap_or(matching.max(1));
        Ok((count <= candidates.len().min(MOST_DEVICES)).then_some(Choice { count, candidates }))
    }

    /// Counting settles at once what a search would find out only by trying every combination.
    fn has_too_few_for(self, requests: &[Vec<Choice>]) -> bool {
        let is_exclusive =
            |pick: &Pick| !pick.request.admin_access && !self.get(pick.reach, pick.share.device).device.is_shareable;
        let mut needed = 0;
        let mut devices = Vec::new();
        for choices in requests.iter().filter(|_| requests.len() > 1) {
            let candidates = choices.iter().flat_map(|choice| &choice.candidates);
            if candidates.clone().all(is_exclusive) {
                needed += choices.iter().map(|choice| choice.count).min().unwrap_or(0);
                devices.extend(candidates.map(|pick| (pick.reach == Reach::Own, pick.share.device)));
            }
        }
        devices.sort_unstable();
        devices.dedup();
        devices.len() < needed
    }
}

/// One alternative of a request: so many of these devices.
struct Choice<'c> {
    count: usize,
    candidates: Vec<Pick<'c>>,
}

struct Search<'s, 'c> {
    site: Site<'s>,
    claims: &'s [&'c Claim],
    picks: Vec<Pick<'c>>,
    steps: usize,
}

enum End {
    Solved,
    OutOfSteps,
}

impl<'c> Search<'_, 'c> {
    fn serve(&mut self, requests: &[Vec<Choice<'c>>]) -> ControlFlow<End> {
        let Some((choices, rest)) = requests.split_first() else { return ControlFlow::Break(End::Solved) };
        choices.iter().try_for_each(|choice| self.pick(choice.count, &choice.candidates, rest))
    }

    /// Tries each combination of `count` candidates, and with each the remaining requests.
    fn pick(&mut self, count: usize, candidates: &[Pick<'c>], rest: &[Vec<Choice<'c>>]) -> ControlFlow<End> {
        if count == 0 {
            return self.serve(rest);
        }
        for (position, pick) in candidates.iter().enumerate().take(candidates.len() + 1 - count) {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return ControlFlow::Break(End::OutOfSteps);
            }
            if self.picks.iter().filter(|other| other.claim == pick.claim).count() + count <= MOST_DEVICES
                && self.site.is_free(pick, &self.picks)
                && self.site.keeps_constraints(self.claims[pick.claim], pick, &self.picks)
            {
                self.picks.push(pick.clone());
                self.pick(count - 1, &candidates[position + 1..], rest)?;
                self.picks.pop();
            }
        }
        ControlFlow::Continue(())
    }
}
