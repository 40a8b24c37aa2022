//! The actuator's loop with the real planner, against an in-process cluster and cloud, on a paused clock.
#![allow(clippy::unwrap_used)]

mod cloud;
mod consolidation;
mod drains;
mod fakes;
mod faulty_service;
mod hardships;
mod idle_machines;
mod journal;
mod lost_nodes;
mod neighbours;
mod scale_down;
mod scale_up;
mod scheduler;
mod simulation;
mod steering;
mod world;
mod writes;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use scaleplan::actuator::{Actuator, Flags, Surroundings};
use tokio::task::JoinHandle;

use fakes::Link;
use world::World;

/// A world that runs by itself, and the actuators in it.
struct Rig {
    world: Arc<Mutex<World>>,
    flags: String,
    started: usize,
    /// Restarted when it has been killed, as a kubelet would.
    actuator: Option<(Arc<Link>, JoinHandle<()>)>,
}

impl Rig {
    fn new(world: World, flags: &str) -> Self {
        let mut rig = Self { world: Arc::new(Mutex::new(world)), flags: flags.into(), started: 0, actuator: None };
        rig.actuator = Some(rig.start());
        rig
    }

    /// As after a crash.
    fn restart(&mut self) {
        self.actuator.take().unwrap().1.abort();
        self.actuator = Some(self.start());
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    fn start(&mut self) -> (Arc<Link>, JoinHandle<()>) {
        self.started += 1;
        let (link, world) = (Arc::new(Link::new(self.world.clone())), self.world.clone());
        let clock = Box::new(move || world.lock().unwrap().now());
        let surroundings = Surroundings { cluster: link.clone(), provider: link.clone(), planner: link.clone(), clock };
        let flags = Flags::read(self.flags.split_whitespace().map(String::from)).unwrap().0;
        (
            link,
            tokio::spawn(
                Actuator::new(flags, surroundings).run(format!("replica-{}", self.started), std::future::pending()),
            ),
        )
    }

    async fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.world().step();
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some((_, task)) = self.actuator.take_if(|(link, _)| link.is_dead()) {
                task.abort();
                self.actuator = Some(self.start());
            }
            assert!(!self.actuator.as_ref().unwrap().1.is_finished(), "the actuator has stopped");
        }
        let world = self.world();
        assert!(
            world.harms.is_empty(),
            "{:?} after {:#?}",
            world.harms,
            world.writes.iter().rev().take(12).collect::<Vec<_>>()
        );
    }

    /// Returns how many seconds it took.
    async fn until(&mut self, most_seconds: u64, condition: impl Fn(&World) -> bool) -> u64 {
        for second in 0..most_seconds {
            if condition(&self.world()) {
                return second;
            }
            self.pass(1).await;
        }
        panic!("not within {most_seconds} s; {}", self.world().describe());
    }
}
