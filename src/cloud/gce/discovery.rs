//! Which managed instance groups are ours, and their bounds. A group has none of its own.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::cloud::bounds::{Bounds, parse_bounds, parse_named};
use crate::model::Text;

/// Where groups are listed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub project: String,
    /// A zone such as `us-central1-a`, or a region.
    pub location: String,
}

impl Place {
    pub fn is_region(&self) -> bool {
        self.location.ends_with(|last: char| last.is_ascii_digit())
    }

    pub fn region(&self) -> Self {
        let of_zone = self.location.rsplit_once('-').filter(|_| !self.is_region());
        Self { project: self.project.clone(), location: of_zone.map_or(&*self.location, |(region, _)| region).into() }
    }

    pub fn path(&self) -> String {
        format!("projects/{}/{}/{}", self.project, if self.is_region() { "regions" } else { "zones" }, self.location)
    }

    /// A MIG's own name is unique only in its zone.
    pub fn group_name(&self, mig: &str) -> Text {
        format!("{}/{mig}", self.location).into()
    }
}

#[derive(Clone, Debug)]
struct Prefix {
    flag: String,
    pattern: Regex,
    bounds: Bounds,
}

#[derive(Clone, Debug)]
struct Named {
    flag: String,
    place: Place,
    bounds: Bounds,
}

#[derive(Clone, Debug, Default)]
pub struct Discovery {
    prefixes: Vec<Prefix>,
    /// Where the prefixes apply.
    searched: Vec<Place>,
    /// By the group's name.
    named: BTreeMap<Text, Named>,
}

impl Discovery {
    /// From Cluster Autoscaler's `--node-group-auto-discovery` and `--nodes`.
    pub fn parse(auto: &[String], nodes: &[String]) -> Result<Self> {
        let mut discovery = Self::default();
        for flag in auto {
            let expected = "expected mig:namePrefix=PREFIX,min=N,max=N, with min at most max, and max above 0";
            let prefix =
                parse_prefix(flag).with_context(|| format!("--node-group-auto-discovery={flag}: {expected}"))?;
            discovery.prefixes.push(prefix);
        }
        for flag in nodes {
            let (url, bounds) = parse_named(flag, "URL")?;
            let expected = "expected a URL that ends in projects/PROJECT/zones/ZONE/instanceGroups/NAME";
            let (place, mig) = parse_url(url).with_context(|| format!("--nodes={flag}: {expected}"))?;
            let named = Named { flag: flag.clone(), place: place.clone(), bounds };
            if discovery.named.insert(place.group_name(mig), named).is_some_and(|other| other.place != place) {
                bail!("--nodes={flag}: a group of another project has the same zone and name");
            }
        }
        Ok(discovery)
    }

    pub(super) fn has_prefixes(&self) -> bool {
        !self.prefixes.is_empty()
    }

    pub(super) fn search_in(&mut self, places: Vec<Place>) {
        self.searched = places;
    }

    pub(super) fn places(&self) -> Vec<&Place> {
        let mut places: Vec<_> = self.searched.iter().chain(self.named.values().map(|named| &named.place)).collect();
        places.sort();
        places.dedup();
        places
    }

    /// The place and the MIG that a group's name stands for.
    pub(super) fn resolve<'a>(&self, group: &'a str) -> Option<(&Place, &'a str)> {
        let (location, mig) = group.split_once('/')?;
        let named = self.named.get(group).map(|named| &named.place);
        Some((named.or_else(|| self.searched.iter().find(|place| place.location == location))?, mig))
    }

    /// `None` if the group is not ours.
    pub(super) fn bounds(&self, place: &Place, mig: &str) -> Option<Bounds> {
        match self.named.get(&place.group_name(mig)) {
            Some(named) => (named.place == *place).then_some(named.bounds),
            None => self.prefix_of(place, mig).map(|prefix| prefix.bounds),
        }
    }

    fn prefix_of(&self, place: &Place, mig: &str) -> Option<&Prefix> {
        self.prefixes.iter().find(|prefix| self.searched.contains(place) && prefix.pattern.is_match(mig))
    }

    /// GKE cuts long names short, so a prefix can catch another cluster's group. Only a URL vouches for one.
    pub(super) fn names(&self, group: &Text) -> bool {
        self.named.contains_key(group)
    }

    /// The flags that match none of these MIGs.
    pub(super) fn missing(&self, found: &[(&Place, &str)]) -> Vec<Text> {
        let absent =
            self.named.iter().filter(|(name, _)| !found.iter().any(|(place, mig)| place.group_name(mig) == **name));
        let unmatched =
            self.prefixes.iter().filter(|prefix| !found.iter().any(|(_, mig)| prefix.pattern.is_match(mig)));
        let absent = absent.map(|(_, named)| format!("--nodes={}", named.flag).into());
        absent.chain(unmatched.map(|prefix| format!("--node-group-auto-discovery={}", prefix.flag).into())).collect()
    }
}

/// A GKE cluster's name is unique only in its location.
pub(super) fn cluster_id(location: &str, name: &str) -> Text {
    [location, name].join("/").trim_start_matches('/').into()
}

fn parse_prefix(flag: &str) -> Option<Prefix> {
    let (mut text, mut min, mut max) = ("", "0", "");
    for setting in flag.strip_prefix("mig:")?.split(',') {
        match setting.split_once('=')? {
            ("namePrefix", value) => text = value,
            ("min", value) => min = value,
            ("max", value) => max = value,
            _ => return None,
        }
    }
    let bounds = parse_bounds(min, max).filter(|(_, max)| *max > 0 && !text.is_empty())?;
    Some(Prefix { flag: flag.into(), pattern: Regex::new(&format!("^{text}.+")).ok()?, bounds })
}

fn parse_url(url: &str) -> Option<(Place, &str)> {
    match url.rsplit('/').take(6).collect::<Vec<_>>()[..] {
        [mig, "instanceGroups" | "instanceGroupManagers", location, "zones" | "regions", project, "projects"] => {
            Some((Place { project: project.into(), location: location.into() }, mig)).filter(|_| !mig.is_empty())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(location: &str) -> Place {
        Place { project: "p".into(), location: location.into() }
    }

    #[test]
    fn a_filter_that_would_match_everything_is_refused() {
        for flag in
            ["", "mig:", "mig:min=0,max=3", "mig:namePrefix=,max=3", "mig:namePrefix=a", "mig:namePrefix=(,max=1"]
        {
            assert!(Discovery::parse(&[flag.into()], &[]).is_err(), "{flag}");
        }
        assert!(Discovery::parse(&[], &["0:3:only-a-name".into()]).is_err());
    }

    #[test]
    fn a_url_beats_a_prefix_and_reaches_other_zones() {
        let nodes = ["2:3:https://content.googleapis.com/compute/v1/projects/p/zones/r1-b/instanceGroups/web-1".into()];
        let mut discovery = Discovery::parse(&["mig:namePrefix=web,min=0,max=9".into()], &nodes).unwrap();
        discovery.search_in(vec![place("r1-a")]);
        let bounds = [("r1-a", "web-1"), ("r1-a", "web"), ("r1-b", "web-1"), ("r1-b", "web-2")];
        assert_eq!(
            bounds.map(|(zone, mig)| discovery.bounds(&place(zone), mig)),
            [Some((0, 9)), None, Some((2, 3)), None]
        );
        assert_eq!(discovery.resolve("r1-b/web-1"), Some((&place("r1-b"), "web-1")));
        assert_eq!(
            [place("europe-west10-a").region(), place("us-east1").region()],
            ["europe-west10", "us-east1"].map(place)
        );
    }
}
