//! The members of groups, in clouds that list them by a call for each group and allow few such calls.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashSet;

use super::CloudGroup;
use super::cache::Cache;
use super::error::CallError;
use crate::model::Text;
use crate::model::api::{Instance, InstanceState, LaunchError};

/// Between two lists of a group with members on their way. Azure allows a scale set ten a minute.
const WHILE_UNSETTLED: Duration = Duration::from_secs(7);
/// The same for each such group, when there are many. Azure allows a subscription 360 a minute.
const PER_UNSETTLED_GROUP: Duration = Duration::from_millis(300);
/// Between two lists of a group that shows no change. A machine can stop without one.
const WHILE_SETTLED: Duration = Duration::from_secs(60);
/// How old a list may be that a write rests on, if the group shows no change.
const BEFORE_A_WRITE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    Starting,
    Running,
    Ending,
    /// It fills a place of the group's size, and will not run.
    Failed(LaunchError),
    /// Someone has switched it off. It fills a place too, and is left alone.
    SwitchedOff,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// Its state is set from the condition.
    pub instance: Instance,
    pub condition: Condition,
    /// It has disks or addresses of its own, which ending it could lose.
    pub is_stateful: bool,
}

pub struct Listing {
    pub members: Vec<Member>,
    /// What the group itself showed at the time.
    fingerprint: String,
}

impl Listing {
    pub fn count(&self, condition: &Condition) -> i64 {
        self.members.iter().filter(|member| member.condition == *condition).count() as i64
    }

    /// Those that fill a place of the group's size.
    pub fn counted(&self) -> i64 {
        self.members.len() as i64 - self.count(&Condition::Ending)
    }

    /// Sets the instances and the target. `size` is the cloud's, which can be behind its list, or count ending members.
    pub fn fill(&self, size: i64, group: &mut CloudGroup) {
        let places = self.counted().max(size - self.count(&Condition::Ending));
        group.spec.target_size = Some(places - self.count(&Condition::SwitchedOff));
        for Member { instance, condition, .. } in &self.members {
            let state = match condition {
                Condition::SwitchedOff => continue,
                Condition::Starting => InstanceState::Pending,
                Condition::Running => InstanceState::Running,
                Condition::Ending => InstanceState::Terminating,
                Condition::Failed(_) => InstanceState::Failed,
            };
            group.spec.instances.push(Instance { state, ..instance.clone() });
            if let Condition::Failed(failure) = condition {
                group.note_launch_error(failure.clone());
            }
        }
        group.spec.instances.sort_by(|a, b| a.provider_id.cmp(&b.provider_id));
    }
}

/// What is asked about one group.
pub struct Question<'a> {
    pub action: &'static str,
    pub group: &'a Text,
    pub size: i64,
    /// Any text that changes when the group itself shows a change.
    pub fingerprint: String,
}

pub struct Members {
    lists: Cache<Listing>,
    unsettled: Mutex<HashSet<Text>>,
    /// The groups that were written to since their last list.
    written: Mutex<HashSet<Text>>,
}

impl Default for Members {
    fn default() -> Self {
        Self { lists: Cache::for_lists(), unsettled: Mutex::default(), written: Mutex::default() }
    }
}

impl Members {
    /// Fills the group. If its members cannot be listed, the last list stands in, and once that is old the group is paused.
    pub async fn read(
        &self,
        question: Question<'_>,
        max_age: Duration,
        fetch: impl Future<Output = Result<Vec<Member>, CallError>>,
        group: &mut CloudGroup,
    ) -> Result<Arc<Listing>, CallError> {
        let max_age = match &*lock(&self.unsettled) {
            all if all.contains(question.group) => WHILE_UNSETTLED.max(PER_UNSETTLED_GROUP * all.len() as u32),
            _ => WHILE_SETTLED.max(max_age),
        };
        let listing = match self.list(&question, max_age, fetch).await {
            Ok(listing) => listing,
            Err((error, is_recent)) => {
                group.spec.warnings.push(error.warning().into());
                if !is_recent {
                    group.spec.paused = "its members cannot be listed".into();
                }
                self.lists.last(question.group).await.ok_or(error)?
            }
        };
        listing.fill(question.size, group);
        Ok(listing)
    }

    /// Fills the group for a write, so no older list stands in.
    pub async fn read_live(
        &self,
        question: Question<'_>,
        fetch: impl Future<Output = Result<Vec<Member>, CallError>>,
        group: &mut CloudGroup,
    ) -> Result<Arc<Listing>, CallError> {
        let listing = self.list(&question, BEFORE_A_WRITE, fetch).await.map_err(|(error, _)| error)?;
        listing.fill(question.size, group);
        Ok(listing)
    }

    /// Call when a write has ended, in whichever way.
    pub fn note_write(&self, group: &Text) {
        lock(&self.written).insert(group.clone());
    }

    /// An error comes with whether the last list is recent.
    async fn list(
        &self,
        Question { action, group, size, fingerprint }: &Question<'_>,
        max_age: Duration,
        fetch: impl Future<Output = Result<Vec<Member>, CallError>>,
    ) -> Result<Arc<Listing>, (CallError, bool)> {
        let was_written = lock(&self.written).remove(*group);
        let is_unchanged =
            !was_written && self.lists.last(group).await.is_some_and(|it| it.fingerprint == *fingerprint);
        let fetch = async { Ok(Listing { members: fetch.await?, fingerprint: fingerprint.clone() }) };
        let answer = self.lists.get(action, group, if is_unchanged { max_age } else { Duration::ZERO }, fetch).await;
        let listing = answer.map_err(|miss| {
            lock(&self.written).extend(was_written.then(|| (*group).clone()));
            (miss.error, miss.older.is_some())
        })?;
        if was_written || listing.count(&Condition::Starting) > 0 || listing.counted() != *size {
            lock(&self.unsettled).insert((*group).clone());
        } else {
            lock(&self.unsettled).remove(*group);
        }
        Ok(listing)
    }
}

fn lock(groups: &Mutex<HashSet<Text>>) -> std::sync::MutexGuard<'_, HashSet<Text>> {
    groups.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::time::sleep;

    use super::*;

    fn member(condition: Condition) -> Member {
        Member { instance: Instance::default(), condition, is_stateful: false }
    }

    fn question(group: &Text, size: i64) -> Question<'_> {
        Question { action: "list", group, size, fingerprint: size.to_string() }
    }

    #[test]
    fn the_target_holds_whether_or_not_the_size_counts_ending_and_failed_members() {
        let conditions =
            [Condition::Running, Condition::Ending, Condition::Failed(LaunchError::default()), Condition::SwitchedOff];
        let listing = Listing { members: conditions.map(member).into(), fingerprint: String::new() };
        for (size, target) in [(0, 2), (2, 2), (3, 2), (4, 2), (6, 4)] {
            let mut group = CloudGroup::default();
            listing.fill(size, &mut group);
            let failed = group.spec.instances.iter().filter(|it| it.state == InstanceState::Failed).count();
            assert_eq!((group.target(), group.spec.alive().count(), failed), (target, 1, 1), "size {size}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hundred_groups_stay_within_azures_limits() {
        for (groups, condition, most_a_minute) in
            [(100, Condition::Running, 100), (100, Condition::Starting, 240), (1, Condition::Starting, 10)]
        {
            let (members, calls) = (Members::default(), AtomicUsize::new(0));
            for _ in 0..120 {
                for name in (0..groups).map(|index| Text::from(format!("g{index}"))) {
                    let fetch = async {
                        calls.fetch_add(1, Relaxed);
                        Ok(vec![member(condition.clone())])
                    };
                    members.read(question(&name, 1), Duration::ZERO, fetch, &mut CloudGroup::default()).await.unwrap();
                }
                sleep(Duration::from_secs(5)).await;
            }
            assert!((groups * 10..=most_a_minute * 10).contains(&calls.load(Relaxed)), "{calls:?} for {groups}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_list_is_never_an_empty_group_and_carries_no_write() {
        let (members, name) = (Members::default(), Text::from("g"));
        let down = || async { Err(CallError::unanswered("list", "down")) };
        let read = async |size| {
            let mut group = CloudGroup::default();
            let listed = members.read(question(&name, size), Duration::ZERO, down(), &mut group).await;
            listed.ok().map(|_| (group.spec.instances.len(), !group.spec.paused.is_empty()))
        };
        assert_eq!(read(1).await, None);
        sleep(WHILE_SETTLED).await;
        let one = async { Ok(vec![member(Condition::Running)]) };
        members.read_live(question(&name, 1), one, &mut CloudGroup::default()).await.unwrap();
        assert_eq!(read(2).await, Some((1, false)));
        assert!(members.read_live(question(&name, 2), down(), &mut CloudGroup::default()).await.is_err());
        sleep(20 * WHILE_SETTLED).await;
        assert_eq!(read(2).await, Some((1, true)));
    }
}
