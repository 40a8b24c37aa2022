//! A day's rise and fall in ten minutes, and a load that falls once. Nodes boot in 10 s, and go after 10 unneeded ones.

use std::error::Error;
use std::f64::consts::TAU;

use fastrand::Rng;
use serde_json::{Value, json};

use super::world::{Size, World};

const TICK_SECONDS: f64 = 0.25;
const DAY_SECONDS: f64 = 600.0;
/// A HorizontalPodAutoscaler's period.
const RESCALE_SECONDS: f64 = 15.0;
const SCAN_SECONDS: f64 = 5.0;
/// A fleet that has not changed for this long has settled.
const QUIET_SECONDS: f64 = 75.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    /// The bill, or the last fleet's price, as a multiple of the bound.
    pub times_bound: f64,
    pub evictions: f64,
    pub pod_seconds_waited: f64,
    pub cost_writes: f64,
    pub seconds_to_settle: f64,
}

/// It takes the snapshot, whether consolidation is on, and a seed.
pub type Story = fn(&Value, bool, u64) -> Result<Figures, Box<dyn Error>>;

struct Run {
    world: World,
    next_plan: f64,
    last_plan: f64,
    news: usize,
    pod_seconds_waited: f64,
}

impl Run {
    fn new(snapshot: &Value, consolidates: bool, seed: u64) -> Self {
        let scale_down = json!({
            "unneededSeconds": 10, "delayAfterAddSeconds": 0, "delayAfterFailureSeconds": 10, "taintSeconds": 1, "maxDrains": 5,
        });
        let options = json!({"steers": true, "scaleDown": scale_down, "consolidation": {"enabled": consolidates}});
        Self {
            world: World::new(snapshot, options, seed),
            next_plan: 0.0,
            last_plan: 0.0,
            news: 0,
            pod_seconds_waited: 0.0,
        }
    }

    /// Plans as often as the actuator would.
    fn tick(&mut self) -> Result<(), Box<dyn Error>> {
        let world = &mut self.world;
        world.pass(TICK_SECONDS);
        self.pod_seconds_waited += TICK_SECONDS * world.waiting() as f64;
        if std::mem::replace(&mut self.news, world.news) != world.news {
            self.next_plan = self.next_plan.min((world.now + 0.5).max(self.last_plan + 1.0));
        }
        if world.now >= self.next_plan {
            let plan = world.reconcile()?;
            (self.last_plan, self.next_plan) = (world.now, world.now + plan.ask_again_seconds.min(SCAN_SECONDS));
        }
        Ok(())
    }

    fn figures(&self, times_bound: f64, seconds_to_settle: f64) -> Figures {
        let [evictions, cost_writes] = [self.world.evictions, self.world.cost_writes].map(|count| count as f64);
        Figures { times_bound, evictions, pod_seconds_waited: self.pod_seconds_waited, cost_writes, seconds_to_settle }
    }
}

/// What the pods would cost if they could be cut up. With two resources, two kinds of node are enough.
fn bound(world: &World) -> f64 {
    let needs: Size = [0, 1].map(|it| world.apps.iter().map(|app| app.size[it] * app.replicas as f64).sum());
    let alone = world.groups.iter().map(|group| group.price * (needs[0] / group.room[0]).max(needs[1] / group.room[1]));
    let pairs = world.groups.iter().flat_map(|first| world.groups.iter().map(move |second| (first, second)));
    let together = pairs.filter_map(|(first, second)| {
        let cross = |a: Size, b: Size| a[0] * b[1] - a[1] * b[0];
        let nodes = [cross(needs, second.room), cross(first.room, needs)].map(|it| it / cross(first.room, second.room));
        nodes.iter().all(|it| it.is_finite() && *it >= 0.0).then(|| nodes[0] * first.price + nodes[1] * second.price)
    });
    alone.chain(together).fold(f64::MAX, f64::min)
}

/// Each app has 30% of its pods at night and all by day, give or take 5%. Their peaks are up to four hours apart.
pub fn tide(snapshot: &Value, consolidates: bool, seed: u64) -> Result<Figures, Box<dyn Error>> {
    let mut run = Run::new(snapshot, consolidates, seed);
    let mut dice = Rng::with_seed(seed);
    let rhythms: Vec<_> = run.world.apps.iter().map(|_| ((dice.f64() - 0.5) / 6.0, dice.f64(), dice.u64(..))).collect();
    let rescale = |world: &mut World, seconds: f64| {
        for (app, (phase, turn, noise)) in world.apps.iter_mut().zip(&rhythms) {
            let step = (seconds / RESCALE_SECONDS + turn).floor();
            let wave = 0.65 - 0.35 * (TAU * (step * RESCALE_SECONDS / DAY_SECONDS + phase)).cos();
            app.replicas =
                (app.peak as f64 * wave * (0.95 + 0.1 * Rng::with_seed(noise ^ step as u64).f64())).ceil() as usize;
        }
    };
    rescale(&mut run.world, 0.0);
    while run.world.now == 0.0 || (run.world.waiting() > 0 && run.world.now < DAY_SECONDS) {
        run.tick()?;
    }
    let dawn = run.world.now;
    run.pod_seconds_waited = 0.0;
    let [mut bill, mut least] = [0.0; 2];
    while run.world.now < dawn + DAY_SECONDS {
        let seconds = run.world.now - dawn;
        rescale(&mut run.world, seconds);
        run.tick()?;
        bill += run.world.hourly_cost();
        least += bound(&run.world);
    }
    Ok(run.figures(bill / least, 0.0))
}

/// The pods start on a roomy fleet of one large type. Then each app keeps from 20% to all of them.
pub fn ebb(snapshot: &Value, consolidates: bool, seed: u64) -> Result<Figures, Box<dyn Error>> {
    let mut run = Run::new(snapshot, consolidates, seed);
    let world = &mut run.world;
    let group = 5.min(world.groups.len() - 1);
    let nodes_for = |it: usize| {
        world.apps.iter().map(|app| app.size[it] * app.peak as f64).sum::<f64>() / world.groups[group].room[it]
    };
    (0..(1.3 * nodes_for(0).max(nodes_for(1))) as usize).for_each(|_| world.launch(group, -DAY_SECONDS));
    let mut largest_first: Vec<_> = (0..world.apps.len()).collect();
    largest_first.sort_by(|a, b| world.apps[*b].size[0].total_cmp(&world.apps[*a].size[0]));
    for app in largest_first {
        world.apps[app].replicas = world.apps[app].peak;
        world.pass(TICK_SECONDS);
    }
    let mut dice = Rng::with_seed(seed);
    world.apps.iter_mut().for_each(|app| app.replicas = (app.peak as f64 * (0.2 + 0.8 * dice.f64())).ceil() as usize);
    world.pass(TICK_SECONDS);
    let began = world.now;
    let mut last_change = (began, (0.0, 0));
    while run.world.now < (last_change.0 + QUIET_SECONDS).min(began + 2.0 * DAY_SECONDS) {
        run.tick()?;
        let fleet = (run.world.hourly_cost(), run.world.evictions);
        last_change = if fleet == last_change.1 { last_change } else { (run.world.now, fleet) };
    }
    Ok(run.figures(run.world.hourly_cost() / bound(&run.world), last_change.0 - began))
}
