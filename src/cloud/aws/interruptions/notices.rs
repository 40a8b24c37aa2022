//! The notices that still matter. They are held here too, since a message can expire from the queue.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::event::{Fate, Notice};
use crate::cloud::CloudGroup;
use crate::cloud::aws::group::instance_id;
use crate::model::Time;
use crate::model::api::Instance;

/// How long after a notice its instance may still be missing from its group, because it was only just launched.
const LISTING_LAG_SECONDS: i64 = 120;

#[derive(Default)]
pub struct Notices {
    /// The latest, by instance and then by subject.
    latest: HashMap<String, BTreeMap<String, Notice>>,
    last_read: Option<Read>,
}

/// A complete read of the groups.
struct Read {
    began: Time,
    alive: HashSet<String>,
}

impl Read {
    /// The instance is gone, or was never ours.
    fn rules_out(&self, notice: &Notice) -> bool {
        !self.alive.contains(&notice.instance) && notice.sent_at.plus(LISTING_LAG_SECONDS) < self.began
    }
}

impl Notices {
    /// Returns whether it is news of a known member. The queue also tells of the account's other instances.
    pub fn add(&mut self, notice: &Notice) -> bool {
        if !self.needs(notice) || self.known(notice).is_some_and(|known| known.sent_at == notice.sent_at) {
            return false;
        }
        self.latest.entry(notice.instance.clone()).or_default().insert(notice.subject.clone(), notice.clone());
        self.last_read.as_ref().is_some_and(|read| read.alive.contains(&notice.instance))
    }

    /// Whether the next leader would need it, so that its message must stay in the queue.
    pub fn needs(&self, notice: &Notice) -> bool {
        let is_replaced = self.known(notice).is_some_and(|known| notice.sent_at < known.sent_at);
        !is_replaced && !self.last_read.as_ref().is_some_and(|read| read.rules_out(notice))
    }

    fn known(&self, notice: &Notice) -> Option<&Notice> {
        self.latest.get(&notice.instance)?.get(&notice.subject)
    }

    /// Enters the notices in a complete read of the groups, and forgets those that it rules out.
    pub fn mark(&mut self, groups: &mut [CloudGroup], began: Time) {
        for instance in groups.iter_mut().flat_map(|group| &mut group.spec.instances) {
            let notices = self.latest.get(instance_id(&instance.provider_id));
            for notice in notices.into_iter().flat_map(BTreeMap::values) {
                apply(notice.fate, began, instance);
            }
        }
        let alive = groups.iter().flat_map(|group| group.spec.alive());
        let read = Read { began, alive: alive.map(|it| instance_id(&it.provider_id).into()).collect() };
        self.latest.retain(|_, notices| !notices.values().all(|notice| read.rules_out(notice)));
        self.last_read = Some(read);
    }
}

fn apply(fate: Fate, now: Time, instance: &mut Instance) {
    match fate {
        Fate::AtRisk => instance.at_risk = true,
        Fate::Restarts { until, .. } if until < now => {}
        Fate::Ends(at) | Fate::Restarts { from: at, .. } => {
            instance.ends_at = Some(instance.ends_at.map_or(at, |other| other.min(at)));
        }
        Fate::Spared => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time::UNIX_EPOCH.plus(second)
    }

    fn notice(subject: &str, second: i64, fate: Fate) -> Notice {
        Notice { instance: "i-1".into(), subject: subject.into(), sent_at: at(second), fate }
    }

    /// Reads a group of one, and returns what is then said of that instance.
    fn read(notices: &mut Notices, second: i64, member: &str) -> (Option<Time>, bool) {
        let mut groups = [CloudGroup::default()];
        let provider_id = format!("aws:///us-east-1a/{member}").into();
        groups[0].spec.instances.push(Instance { provider_id, ..Instance::default() });
        notices.mark(&mut groups, at(second));
        let instance = &groups[0].spec.instances[0];
        (instance.ends_at, instance.at_risk)
    }

    #[test]
    fn a_notice_is_news_once_and_is_kept_until_its_instance_is_gone() {
        let mut notices = Notices::default();
        let advice = notice("advice", 0, Fate::AtRisk);
        read(&mut notices, 0, "i-1");
        assert_eq!([notices.add(&advice), notices.add(&advice)], [true, false]);
        assert_eq!((read(&mut notices, 9000, "i-1"), notices.needs(&advice)), ((None, true), true));
        assert_eq!((read(&mut notices, 9010, "i-2"), notices.needs(&advice)), ((None, false), false));
        assert!(!notices.add(&advice) && notices.latest.is_empty());
    }

    #[test]
    fn a_notice_waits_for_the_first_read_and_for_an_instance_that_is_not_listed_yet() {
        let mut notices = Notices::default();
        let warning = notice("spot", 0, Fate::Ends(at(120)));
        assert_eq!((notices.add(&warning), notices.needs(&warning)), (false, true));
        read(&mut notices, 10, "i-2");
        assert!(notices.needs(&warning));
        assert_eq!(read(&mut notices, 20, "i-1"), (Some(at(120)), false));
    }

    #[test]
    fn the_latest_word_on_an_event_counts_in_whichever_order_it_comes() {
        let planned = notice("stop", 0, Fate::Ends(at(5000)));
        let cancelled = notice("stop", 10, Fate::Spared);
        for order in [[&planned, &cancelled], [&cancelled, &planned]] {
            let mut notices = Notices::default();
            for notice in order {
                notices.add(notice);
            }
            assert_eq!(read(&mut notices, 20, "i-1"), (None, false));
            assert_eq!([notices.needs(&planned), notices.needs(&cancelled)], [false, true]);
        }
    }

    #[test]
    fn the_earliest_end_counts_and_a_restart_only_until_it_is_over() {
        let mut notices = Notices::default();
        notices.add(&notice("reboot", 0, Fate::Restarts { from: at(100), until: at(200) }));
        notices.add(&notice("stop", 0, Fate::Ends(at(5000))));
        assert_eq!([150, 250].map(|second| read(&mut notices, second, "i-1").0), [Some(at(100)), Some(at(5000))]);
    }
}
