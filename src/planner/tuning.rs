//! The numbers that trade a plan's cost against the time to find it. No plan's validity depends on them.

pub const FILL_WINDOW: usize = 24;
pub const FILL_SCAN_LIMIT: usize = 400;
pub const FILL_REFUSALS: usize = 16;
pub const FILL_ONE_PER_NODE_DEMANDS: usize = 16;
pub const FILL_NOISE: f64 = 2.5;
pub const FOLLOWERS: usize = 64;
pub const CLASS_TRIALS: usize = 12;
pub const CLASS_NOISE: f64 = 0.6;
pub const RECENT_NODES: usize = 256;
pub const IMPROVE_STEPS: usize = 15_000;
pub const VALUE_ROUNDS: usize = 8;
pub const VALUE_STEPS: usize = 600_000;
pub const IMPROVE_NODES: usize = 5;
pub const EXHAUSTIVE_PODS: usize = 12;
pub const EXHAUSTIVE_STEPS: usize = 40_000;
pub const REPAIR_STEPS: usize = 400_000;
pub const REPAIR_TURNS_PER_NODE: usize = 50;
pub const REPAIR_MOVE_COST: f64 = 0.02;
pub const SETTLE_ROUNDS: usize = 12;
pub const REPLANS: usize = 8;
pub const PRICE_OF_KEEPING_APART: f64 = 0.02;
pub const SPARE_SHARE: f64 = 0.05;
pub const SCALE_DOWN_STEPS: usize = 100_000_000;
