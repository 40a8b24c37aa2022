//! The numbers that trade a plan's cost against the time to find it. No plan's validity depends on them.
//!
//! Each names its evidence. A row in quotes is one of `cargo bench --no-default-features --bench cost`, run with only
//! that number changed. A step is one pod tried on one node.

// Filling one node: `solver/fill.rs`.

/// How many demands compete for a node's next place. With 6, "different" costs 0.4% more. With 96, "all apart" takes
/// 2.3 times as long.
pub const FILL_WINDOW: usize = 24;
/// How many demands are looked at to fill that window. With 1,600, "different" takes 1.8 times as long, at no gain.
pub const FILL_SCAN_LIMIT: usize = 400;
/// After this many refusals for other reasons than room, a node counts as full. With 2, "zonal" costs 0.3% more. With
/// 1,000, "all apart" takes 13 times as long.
pub const FILL_REFUSALS: usize = 16;
/// How many demands that need a node for each pod are offered a node first. With none, "zonal" costs 0.3% more.
pub const FILL_ONE_PER_NODE_DEMANDS: usize = 16;
/// How many demands that must share a node with a pod get room beside it. With none, "pairs" refuses four times as many.
pub const FOLLOWERS: usize = 64;

// Choosing the next node: `solver/pack.rs`, `merit.rs` and `first_fit.rs`.

/// How many classes of node are filled on trial. With all, "many prices" costs no less and takes 4 times as long.
/// With 12, bursts of 200 pods on 311 types cost 1% more.
pub const CLASS_TRIALS: usize = 18;
/// A pod that starts a node first tries the gaps of this many of the latest. With all, "very many" takes 15% longer and
/// costs 0.1% less, and the time grows with the square of the burst.
pub const RECENT_NODES: usize = 256;

// Making a packing cheaper: `scale_up/values.rs`, `improve.rs` and `exhaustive.rs`.

/// How often pods are packed again with corrected values. With none, "services" costs 2.5% more. With 24, "zonal"
/// costs 0.5% less and takes 1.5 times as long.
pub const VALUE_ROUNDS: usize = 12;
/// The steps of all those rounds. With 100,000, "zonal" costs 0.1% more. Without a bound, "different" costs 0.5% less
/// and takes 4 times as long.
pub const VALUE_STEPS: usize = 600_000;
/// The share of the new nodes that each round packs again, in turn. Large rounds teach the values, and small ones keep
/// the nodes that came out well.
pub const REPACKED_SHARES: [f64; 6] = [1.0, 0.7, 0.5, 0.35, 0.25, 0.17];
/// The most pods for which every packing is tried. With none, the test `a_few_pods_get_the_cheapest_fleet` fails.
pub const EXHAUSTIVE_PODS: usize = 12;
/// The steps of that search. With 400 the same test fails; it has 7 pods, and 12 need far more.
pub const EXHAUSTIVE_STEPS: usize = 40_000;

// Choosing the zone of pods that must share one: `scale_up/first_domains.rs`. Both bound the time, and no row reaches them.

/// The steps of all packings that try another zone.
pub const FIRST_DOMAIN_STEPS: usize = 2_000_000;
/// However large the burst, this many are tried: two for each zone of a region.
pub const FIRST_DOMAIN_TRIALS: usize = 6;

// Finding a packing again: `scale_up/repair.rs`, `settle.rs` and `search.rs`.

/// The steps without a gain after which a repair gives up. With none, "steered badly" costs 5.9% more, and with 4,000,
/// 0.1% more.
pub const REPAIR_STEPS: usize = 400_000;
/// The same for a few nodes, whose arrangements are soon used up. With 50, the test
/// `a_restart_that_keeps_only_the_nominations_buys_nothing` fails on nearly three times as many seeds.
pub const REPAIR_TURNS_PER_NODE: usize = 1000;
/// What moving any pod costs, in mean nodes, so that one large pod moves rather than many tiny ones. Each move is a
/// write to the API server. It changes no row's cost.
pub const REPAIR_MOVE_COST: f64 = 0.02;
/// A bound on the rounds in which pods that a new domain unseats are placed again. No row needs more than one.
pub const SETTLE_ROUNDS: usize = 12;

// Steering pods that are spread over zones: `scale_up/steered_spread.rs`. The zonal burst of `benches/burst` measures these.

/// How much more a plan may cost if it keeps siblings on different nodes.
pub const PRICE_OF_KEEPING_APART: f64 = 0.02;
/// Spare nodes, as a share of the cost of the nodes on which a pod can lose its room. With 0.05, the zonal burst
/// costs 1.6% less and left pods for a second boot.
pub const SPARE_SHARE: f64 = 0.08;

// A load that moves. `cargo bench --bench day` measures these.

/// The pods are counted once in this many unneeded times, and this many changes are kept.
pub const LOAD_PERIOD: f64 = 1.5;
pub const LOAD_PERIODS: usize = 6;
/// While the load moves, an eviction must save this many times the pace times what a pod costs. With none, the bill of a
/// day is no smaller. With twice as much, there is a third of the evictions and the bill is 7% larger.
pub const EVICTION_PRICE: f64 = 18.0;
/// The same where deletion costs empty the nodes, so that waiting pays more often.
pub const EVICTION_PRICE_WHILE_STEERING: f64 = 60.0;
/// Nodes are ranked in this many steps from empty to full. Exact ranks save no more, and take many times the writes.
pub const COST_TIERS: f64 = 10.0;
/// The most deletion costs that one plan writes.
pub const COST_WRITES: usize = 100;
/// Bounds on the time of `scale_up/leftovers.rs`: the new nodes, the pods that may come, and the orders that those come in.
pub const LEFTOVER_NODES: usize = 20;
pub const LEFTOVER_PODS: usize = 200;
pub const LEFTOVER_ORDERS: usize = 4;

// Taking nodes away: `disruption/simulation.rs`.

/// How many nodes compete for a pod while the unneeded nodes are sought.
pub const SCORED_NODES: usize = 16;
/// The same for a pod that others must join. The scheduler itself stops at 100 nodes that fit, or more in a large cluster.
pub const SCORED_NODES_FOR_LEADERS: usize = 100;

/// The same before a node goes, and during its drain, for this many pods. Up to 1,000 pods on 5,000 nodes, that is all.
pub fn scored_nodes_for_drain(pods: usize) -> usize {
    (5_000_000 / pods.max(1)).max(SCORED_NODES)
}

/// The steps for all nodes together. The 5,000 nodes of `cargo bench --bench speed` need a small part of it.
pub const SCALE_DOWN_STEPS: usize = 100_000_000;

// Consolidation: `disruption/reasons/cheaper.rs`.

/// How much one plan may search.
#[derive(Clone, Copy)]
pub struct Effort {
    /// The nodes that it simulates.
    pub nodes: usize,
    pub steps: usize,
    /// How many of the next most wasteful nodes are each tried together with a node.
    pub partners: usize,
}

/// A plan that only reports looks at fewer choices, so that it takes hardly longer. "5,000 nodes two thirds full" in
/// `cargo bench --bench speed` times both.
pub fn consolidation_effort(acts: bool, pods: usize) -> Effort {
    match acts {
        true => Effort { nodes: 100 + pods / 1000, steps: 3_000_000, partners: 6 },
        false => Effort { nodes: 50, steps: 60_000 + pods / 2, partners: 1 },
    }
}

// The rest bound the time for one node. The cost of a fleet was not measured against them.

/// Finding that a node is held takes about this part of the time that a candidate does.
pub const SCREENED_PER_CANDIDATE: usize = 4;
/// How many nodes compete for the pod of a node that is replaced. The scheduler itself scores 100 in all but large clusters.
pub const SCORED_NODES_FOR_REPLACEMENTS: usize = 100;
/// How many of a node's partners are tried all together with it.
pub const LONGEST_RUN: usize = 4;
/// How often the solver is asked for other groups after a drain onto its new nodes has failed.
pub const PURCHASE_TRIES: usize = 3;
/// The steps for all outdated and expired nodes together.
pub const RENEWAL_STEPS: usize = 10_000_000;
/// How many daemons one plan tries to win room back for.
pub const SHUT_OUT_DAEMONS: usize = 100;
/// What evicting a pod on trial and taking that back costs, in steps.
pub const STEPS_PER_EVICTION: usize = 10;
