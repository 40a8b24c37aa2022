//! Which of a pod's requests a node cannot serve, and why. The allocator only says that it cannot.

use super::allocator::{Pick, Site, Stop};
use super::cel::Failure;
use super::miss::{DeviceMiss, Shortage};
use super::needs::{Claim, Request};
use super::selectors::Verdict;
use crate::model::Text;

/// The claims cannot be allocated together.
pub fn diagnose(site: Site, claims: &[&Claim]) -> DeviceMiss {
    match site.allocate(claims) {
        Err(Stop::OutOfSteps) => DeviceMiss::new(&Text::default(), "", Shortage::OutOfSteps),
        Err(Stop::SelectorFails { claim, request, selector, failure }) => {
            let shortage = match failure {
                Failure::Error(error) => Shortage::SelectorFails(selector, error),
                Failure::Unsupported(why) => Shortage::SelectorUnsupported(selector, why),
            };
            DeviceMiss::new(&claims[claim].name, &request.name, shortage)
        }
        Ok(_) => match claims.iter().find(|claim| fails(site, claim)) {
            Some(claim) => of_claim(site, claim),
            None => DeviceMiss::new(&Text::default(), "", Shortage::Together),
        },
    }
}

fn fails(site: Site, claim: &Claim) -> bool {
    !matches!(site.allocate(&[claim]), Ok(Some(_)))
}

fn of_claim(site: Site, claim: &Claim) -> DeviceMiss {
    let alone = |requests: &[Request]| Claim { requests: vec![requests.to_vec()], ..Claim::default() };
    let unserved = claim.requests.iter().find(|alternatives| fails(site, &alone(alternatives)));
    // The last alternative is the most modest.
    if let Some(request) = unserved.and_then(|alternatives| alternatives.last()) {
        return DeviceMiss::new(&claim.name, &request.name, of_request(site, request));
    }
    let with_first =
        |count| Claim { constraints: claim.constraints[..count].iter().cloned().collect(), ..claim.clone() };
    let needed = (0..=claim.constraints.len()).find(|count| fails(site, &with_first(*count)));
    let shortage = match needed.and_then(|count| claim.constraints[..count].last()) {
        Some(it) if it.match_attribute.is_empty() => Shortage::Constraint(it.distinct_attribute.clone()),
        Some(it) => Shortage::Constraint(it.match_attribute.clone()),
        None => Shortage::Together,
    };
    DeviceMiss::new(&claim.name, "", shortage)
}

fn of_request(site: Site, request: &Request) -> Shortage {
    let (mut matching, mut usable, mut free) = (0, 0, 0);
    let mut furthest = None;
    for (reach, device, verdict) in site.judged(request) {
        match verdict {
            Verdict::Matches => {
                let pick = site.share_for(request, reach, device).map(|share| Pick { claim: 0, request, reach, share });
                let pick = pick.filter(|pick| site.tolerates(pick));
                matching += 1;
                usable += usize::from(pick.is_some());
                free += usize::from(pick.is_some_and(|pick| site.is_free(&pick, &[])));
            }
            Verdict::Refused(position) | Verdict::Fails(position, _) => furthest = furthest.max(Some(position)),
        }
    }
    match furthest.filter(|position| *position >= request.class_selectors) {
        _ if matching > 0 => Shortage::TooFew { needs: request.count, matching, usable, free },
        Some(position) => Shortage::NoMatch(site.selectors.text(request.selection, position)),
        None => Shortage::NoneOfClass(request.class.clone()),
    }
}
