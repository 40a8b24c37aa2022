//! Seeded runs with crashes, lagging reads, lost replies, and writes that land late. The world itself watches for harm.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::Rig;
use crate::consolidation::{CONSOLIDATE, dear};
use crate::scale_down::{QUICK, sparse};
use crate::world::{Group, NODE_CPUS, World, group};

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Runs `check` with the actuator killed at its first step, then at its second, and so on until none is left.
async fn with_a_kill_at_every_step(world: impl Fn() -> World, flags: &str, seconds: u64, check: impl Fn(&World)) {
    for (most_lag, loss) in [(0, 0), (25, 20)] {
        for step in 0.. {
            let mut world = world();
            let faults = &mut world.faults;
            (faults.steps_to_live, faults.most_lag, faults.loss, faults.dice) =
                (Some(step), most_lag, loss, Rng::with_seed(step as u64));
            faults.lateness = 50;
            let mut rig = Rig::new(world, flags);
            rig.pass(seconds).await;
            rig.actuator.take().unwrap().1.abort();
            check(&rig.world());
            if rig.world().faults.kills == 0 {
                assert!(step > 8, "only {step} steps");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_kill_makes_a_scale_up_happen_twice() {
    let world = || {
        let mut world = World::new(vec![group("a", 1.0), group("b", 1.0)]);
        world.deploy("web", 5, 3);
        world
    };
    let check = |world: &World| assert!(world.all_run() && world.machines.len() == 5, "{}", world.describe());
    with_a_kill_at_every_step(world, "", 900, check).await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_leaves_a_drain_half_done() {
    let check = |world: &World| {
        assert!(world.all_run() && world.targets() == [1] && world.draining().is_none(), "{}", world.describe())
    };
    with_a_kill_at_every_step(|| sparse(3), QUICK, 2400, check).await;
}

#[tokio::test(start_paused = true)]
async fn no_kill_makes_a_replacement_happen_twice_or_strands_a_taint() {
    let check = |world: &World| {
        let is_clean = world.nodes().all(|node| node.spec.taints.is_empty());
        assert!(world.all_run() && world.machines.len() == 1 && is_clean, "{}", world.describe());
        assert_eq!(world.wrote("resize cheap to 2"), 0, "{}", world.describe());
        // A resize that is lost for minutes fails its replacement, so its node goes again if it comes after all.
        let is_done = world.targets() == [1, 0] && world.wrote("terminate") == 1;
        assert!(is_done || world.faults.loss > 0, "{}", world.describe());
    };
    let flags = format!("{CONSOLIDATE} --scan-interval=30s --write-status-configmap=false");
    with_a_kill_at_every_step(|| dear(1), &flags, 1500, check).await;
}

#[tokio::test(start_paused = true)]
async fn writes_that_land_late_and_out_of_order_do_no_harm() {
    for seed in seeds(8) {
        let mut dice = Rng::with_seed(seed);
        let mut world = World::new(vec![group("spot", 1.0), group("sure", 3.0)]);
        // Time for a restarted actuator to taint the Node of a machine whose terminate is still under way.
        world.groups.iter_mut().for_each(|group| group.unready_seconds = 30);
        let faults = &mut world.faults;
        (faults.most_lag, faults.loss, faults.lateness, faults.dice) = (15, 30, 90, dice.fork());
        let mut rig =
            Rig::new(world, &format!("{QUICK} --scale-down-delay-after-add=0s --write-status-configmap=false"));
        // The load changes faster than a write may take, so that each late one meets the wish for another.
        for _ in 0..60 {
            rig.world().deploy("web", dice.usize(..9), 3);
            rig.world().group("spot").is_dry = dice.u8(..5) == 0;
            rig.world().faults.steps_to_live = Some(dice.usize(..60));
            rig.pass(dice.u64(15..120)).await;
        }
        rig.world().faults.loss = 0;
        rig.world().deploy("web", 4, 3);
        rig.until(3600, |world| world.all_run() && world.machines.len() == 4).await;
        rig.actuator.take().unwrap().1.abort();
        assert!(rig.world().wrote("terminate") > 2, "seed {seed}: the run was too quiet");
    }
}

#[tokio::test(start_paused = true)]
async fn a_day_of_rising_and_falling_load_does_no_harm() {
    for seed in seeds(1) {
        let mut dice = Rng::with_seed(seed);
        let mut world = World::new(vec![group("spot", 1.0), Group { min: 1, target: 1, ..group("sure", 3.0) }]);
        (world.faults.most_lag, world.faults.loss, world.faults.dice) = (15, 5, dice.fork());
        world.faults.lateness = 50;
        let mut rig = Rig::new(world, "--scan-interval=20s --write-status-configmap=false");
        for hour in 0..24usize {
            let load = 2 + 2 * hour.min(24 - hour).saturating_sub(3) + dice.usize(..3);
            rig.world().deploy("web", load, 1).max_unavailable = Some(1);
            rig.world().deploy("batch", dice.usize(..4), 3);
            rig.world().faults.steps_to_live = Some(dice.usize(..40));
            rig.world().group("spot").is_dry = dice.u8(..4) == 0;
            let spot: Vec<_> = rig.world().machines.keys().filter(|name| name.starts_with("spot")).cloned().collect();
            spot.iter().filter(|_| dice.u8(..6) == 0).for_each(|machine| drop(rig.world().lose(machine)));

            rig.pass(900).await;
            let settled = rig.world().writes.len();
            rig.pass(2700).await;
            let world = rig.world();
            // The load is steady now, so any growth would be to undo a removal.
            let flaps = world.writes[settled..]
                .iter()
                .filter(|(_, write)| write.starts_with("resize") && !write.ends_with(" 0"))
                .count();
            assert!(
                flaps == 0 && world.pods.values().all(|pod| pod.bound_at.is_some()),
                "seed {seed}, hour {hour}: {}",
                world.describe()
            );
            let cpus: usize = world.apps.values().map(|app| app.replicas * app.cpus as usize).sum();
            assert!(
                world.machines.len() <= 2 * cpus.div_ceil(NODE_CPUS as usize) + 2,
                "seed {seed}, hour {hour}: {}",
                world.describe()
            );
        }
        rig.actuator.take().unwrap().1.abort();
        let world = rig.world();
        let mut evictions = BTreeMap::new();
        world
            .writes
            .iter()
            .filter(|(_, write)| write.starts_with("evict web"))
            .for_each(|(at, _)| *evictions.entry(at.unix_millis() / 10_000).or_insert(0) += 1);
        assert!(evictions.values().all(|count| *count == 1), "seed {seed}: the budget allows one at a time");
        assert!(world.wrote("terminate") > 5 && world.faults.kills > 5, "seed {seed}: the day was too quiet");
    }
}

/// What a day cost, and what it would have if the pods could be cut up and were all at the lowest price.
struct Bill {
    cost: f64,
    bound: f64,
}

/// The spot groups' prices move by a few percent every ten minutes, and they run dry together now and then.
async fn a_day_with_moving_prices(seed: u64, flags: &str) -> Bill {
    let mut dice = Rng::with_seed(seed);
    let world = World::new(vec![group("spot-a", 1.0), group("spot-b", 1.0), group("sure", 3.0)]);
    let mut rig = Rig::new(world, &format!("--scan-interval=30s --write-status-configmap=false {flags}"));
    let mut bill = Bill { cost: 0.0, bound: 0.0 };
    let mut is_dry = false;
    for hour in 0..24usize {
        let was_dry = std::mem::replace(&mut is_dry, dice.u8(..5) == 0);
        let cpus = 6 + 2 * hour.min(24 - hour) + dice.usize(..3);
        let batch = dice.usize(..3);
        rig.world().deploy("web", cpus - 2 * batch, 1).max_unavailable = Some(1);
        rig.world().deploy("batch", batch, 2);
        let spot: Vec<_> = rig.world().machines.keys().filter(|name| name.starts_with("spot")).cloned().collect();
        let mut losses = dice.fork();
        spot.iter().filter(|_| losses.u8(..if is_dry { 2 } else { 12 }) == 0).for_each(|it| drop(rig.world().lose(it)));
        // For each ten minutes: the dear nodes at their end, and whether a group was resized.
        let mut periods = Vec::new();
        for _ in 0..6 {
            for name in ["spot-a", "spot-b"] {
                rig.world().group(name).cost = 0.96 + 0.08 * dice.f64();
                rig.world().group(name).is_dry = is_dry;
            }
            let writes = rig.world().writes.len();
            rig.pass(600).await;
            let world = rig.world();
            bill.cost += world.groups.iter().map(|it| it.cost * world.size(it.name) as f64).sum::<f64>() / 6.0;
            let cheapest = world.groups.iter().map(|it| it.cost).fold(f64::MAX, f64::min);
            bill.bound += cheapest * cpus as f64 / f64::from(NODE_CPUS) / 6.0;
            let grew =
                |name| world.writes[writes..].iter().any(|(_, write)| write.starts_with(&format!("resize {name}")));
            periods.push((world.size("sure"), grew("spot") || grew("sure")));
        }
        // After its first ten minutes an hour brings no new pod. So only leaving a dear node can be worth a new one.
        let flaps = periods.windows(2).filter(|pair| pair[1].1 && pair[0].0 == 0 && !is_dry && !was_dry).count();
        let world = rig.world();
        assert!(
            flaps == 0 && world.pods.values().all(|pod| pod.bound_at.is_some()),
            "seed {seed}, hour {hour}: {}",
            world.describe()
        );
    }
    rig.actuator.take().unwrap().1.abort();
    assert_eq!(rig.world().wrote("give back"), 0, "seed {seed}: a drain was begun in vain");
    bill
}

/// With `--nocapture` it prints the figures.
#[tokio::test(start_paused = true)]
async fn consolidation_makes_a_day_cheaper_and_never_flaps() {
    for seed in seeds(1) {
        let without = a_day_with_moving_prices(seed, "").await;
        let with = a_day_with_moving_prices(seed, "--consolidate").await;
        let [without, with] = [without, with].map(|bill| bill.cost / bill.bound);
        println!("seed {seed}: {without:.2} times the bound without consolidation, and {with:.2} with it");
        assert!(with < without, "seed {seed}");
    }
}
