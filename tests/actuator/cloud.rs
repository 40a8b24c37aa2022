//! The world's cloud, as a provider. Its writes can be lost, throttled, slow, or land late and out of order.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use scaleplan::cloud::{
    AfterTerminate, Change, Checked, CloudGroup, Discovered, LiveGroup, Provider, Rights, WriteError, Written,
};
use scaleplan::model::Time;
use tokio::time::sleep;

use crate::fakes::Link;
use crate::world::World;

pub const WRITE_LIFETIME: i64 = 240;

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Resize(i64),
    Add(i64),
    Terminate(String, AfterTerminate),
}

/// A write that has been sent and has not landed yet.
#[derive(Debug)]
pub struct InFlight {
    group: String,
    change: Write,
    sent_at: Time,
    lands_at: Time,
}

impl World {
    pub fn send(&mut self, group: &str, change: Write, seconds: i64) {
        let is_another =
            |other: &&InFlight| other.group == group && (other.change != change || !matches!(change, Write::Resize(_)));
        if let Some(other) = self.in_flight.iter().find(is_another) {
            self.harms.push(format!("{change:?} was sent during {other:?}"));
        }
        let sent_at = self.now();
        self.in_flight.push(InFlight { group: group.into(), change, sent_at, lands_at: sent_at.plus(seconds) });
        self.land_writes();
    }

    pub fn land_writes(&mut self) {
        let now = self.now();
        for InFlight { group, change, sent_at, .. } in
            self.in_flight.extract_if(.., |it| it.lands_at <= now).collect::<Vec<_>>()
        {
            match change {
                Write::Resize(size) => {
                    self.note(format!("resize {group} to {size}"));
                    self.group(&group).target = size;
                    self.group(&group).has_given_up = false;
                    self.end_surplus(&group, sent_at);
                }
                Write::Add(count) => {
                    self.note(format!("add {count} to {group}"));
                    self.group(&group).target += count;
                }
                Write::Terminate(instance, after) => self.terminate(&group, &instance, after),
            }
        }
    }

    /// A lower target that lands late meets the machines that came meanwhile. Any other surplus is a harm.
    fn end_surplus(&mut self, group: &str, sent_at: Time) {
        let surplus = (self.size(group) - self.group(group).target).max(0) as usize;
        let newer = self.machines.iter().filter(|(_, it)| it.group == group && it.launched > sent_at);
        for name in newer.rev().take(surplus).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.end_machine(&name);
        }
    }

    fn end_machine(&mut self, name: &str) {
        self.pods.retain(|_, pod| pod.object.spec.node_name != name || pod.object.daemon_set().is_none());
        let killed = self.lose(name);
        self.harms.extend(killed.iter().map(|pod| format!("{pod} was killed")));
    }

    fn terminate(&mut self, group: &str, instance: &str, after: AfterTerminate) {
        if self.wrote(&format!("terminate {instance}")) > 0 {
            self.harms.push(format!("{instance} was terminated twice"));
        }
        self.note(format!("terminate {instance}"));
        self.group(group).target -= i64::from(after == AfterTerminate::Shrink && self.machines.contains_key(instance));
        self.end_machine(instance);
    }

    /// What becomes of a write: after how many seconds it lands, if at all, and whether it is answered.
    fn fate(&mut self, group: &str, latency: i64) -> (Option<i64>, bool) {
        let faults = &mut self.faults;
        let roll = faults.dice.u8(..100);
        if let Some(seconds) = faults.next_write_lands_after.take() {
            (Some(seconds), false)
        } else if faults.hanging_group == group {
            (None, false)
        } else if roll < faults.loss {
            ((faults.dice.u8(..100) < faults.lateness).then(|| faults.dice.i64(1..=WRITE_LIFETIME)), false)
        } else {
            (Some(latency), roll >= 2 * faults.loss)
        }
    }
}

struct Live<'a> {
    link: &'a Link,
    group: CloudGroup,
}

#[async_trait]
impl LiveGroup for Live<'_> {
    fn group(&self) -> &CloudGroup {
        &self.group
    }

    async fn rehearse(&self, _: Checked<'_>) -> Result<(), WriteError> {
        self.link.with(|world| world.faults.foreseen_refusal).map_or(Ok(()), |why| Err(WriteError::Stale(why.into())))
    }

    async fn write(&self, change: Checked<'_>) -> Result<Written, WriteError> {
        let link = self.link;
        let group = self.group.spec.name.as_str();
        let (change, latency) = match change.change() {
            Change::Resize { from, to, .. } if self.group.spec.quirks.resizes_by_delta => (Write::Add(to - from), 0),
            Change::Resize { to, .. } => (Write::Resize(to), 0),
            Change::Terminate { instance, after, .. } => {
                (Write::Terminate(instance.into(), after), link.with(|world| world.faults.terminate_seconds.1))
            }
        };
        let is_answered = link.with(|world| {
            if world.faults.refusing_group == group {
                return Err(WriteError::Refused {
                    code: "AccessDenied".into(),
                    message: "not allowed".into(),
                    lacks_right: true,
                });
            }
            if let Some(fewer) = world.faults.throttled_writes.checked_sub(1) {
                world.faults.throttled_writes = fewer;
                return Err(WriteError::Unavailable("throttled".into()));
            }
            if world.faults.ignores_terminates && matches!(change, Write::Terminate(..)) {
                return Ok(true);
            }
            let (delay, is_answered) = world.fate(group, latency as i64);
            delay.into_iter().for_each(|seconds| world.send(group, change.clone(), seconds));
            Ok(is_answered)
        })?;
        link.step().await;
        let delay = link.with(|world| world.faults.answer_seconds);
        sleep(Duration::from_secs(if is_answered { latency + delay } else { 10 })).await;
        link.with(World::land_writes);
        if is_answered { Ok(Written::Done) } else { Err(WriteError::Unknown("timed out".into())) }
    }
}

#[async_trait]
impl Provider for Link {
    async fn groups(&self, _: Duration) -> Result<Discovered> {
        self.travel().await;
        self.with(|world| {
            ensure!(!world.faults.cloud_is_down, "throttled");
            let age = world.faults.dice.usize(..=world.faults.most_lag);
            let groups = world.past_reads.get(age).cloned().unwrap_or_else(|| world.read_cloud());
            Ok(Discovered {
                groups,
                missing: world.missing_groups.clone(),
                home_cluster: world.home_cluster.into(),
                unread: Vec::new(),
            })
        })
    }

    async fn read_live<'p>(&'p self, name: &str, change: Change<'_>) -> Result<Option<Box<dyn LiveGroup + 'p>>> {
        let read_seconds = self.with(|world| {
            let Change::Terminate { instance, .. } = change else { return 0 };
            // The rehearsal of a drained node's terminate comes before its taint.
            if world.nodes().any(|node| *node.name() == instance && !node.is_draining()) {
                return 0;
            }
            world.terminates_begun += 1;
            world.faults.terminate_seconds.0
        });
        sleep(Duration::from_secs(read_seconds)).await;
        let group = self.groups(Duration::ZERO).await?.groups.into_iter().find(|group| group.spec.name == name);
        self.step().await;
        Ok(group.map(|group| Box::new(Live { link: self, group }) as _))
    }

    async fn rights(&self) -> Rights {
        Rights::default()
    }
}
