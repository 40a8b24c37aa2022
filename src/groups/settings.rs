//! What owners write on their groups, in the forms that tags and annotations have in common.
//!
//! Each error continues a sentence about the tag or annotation.

use crate::model::api::NodeGroup;
use crate::model::go::{parse_go_bool, parse_go_duration};
use crate::model::k8s::{Effect, Taint};
use crate::model::{Quantity, Text};
use crate::spelling::nearest;

pub const PAUSED: &str = "scaleplan/paused";
const COST: &str = "scaleplan/hourly-cost";
const CONSOLIDATE: &str = "scaleplan/consolidate";
pub const TAINTS: &str = "scaleplan/taints";
const PRIORITY: &str = "scaleplan/priority";

/// How a provider has keys written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Slashes,
    /// For keys that cannot hold a slash: `_` stands for it, and `~2` for `_`.
    Underscores,
}

impl Spelling {
    pub fn write(self, key: &str) -> String {
        match self {
            Self::Slashes => key.into(),
            Self::Underscores => key.replace('_', "~2").replace('/', "_"),
        }
    }
}

/// Why the group is paused, if it is, given the value of [`PAUSED`]. Someone who mistypes the value still meant to pause.
pub fn pause(setting: &str, value: Option<&str>) -> Text {
    let is_paused = value.is_some_and(|value| parse_go_bool(value.trim()) != Ok(false));
    if is_paused { format!("the {setting} pauses the group").into() } else { Text::default() }
}

pub fn parse_taint(key: &str, value: &str, effect: &str) -> Result<Taint, &'static str> {
    match effect.into() {
        _ if key.is_empty() => Err("has a taint without a key"),
        Effect::Unset | Effect::Other(_) => Err("needs the effect NoSchedule, NoExecute or PreferNoSchedule"),
        effect => Ok(Taint { key: key.into(), value: value.into(), effect }),
    }
}

/// As the kubelet's flag has it: `KEY=VALUE:EFFECT` or `KEY:EFFECT`.
pub fn parse_kubelet_taint(taint: &str) -> Result<Taint, &'static str> {
    let (pair, effect) = taint.rsplit_once(':').ok_or("is not KEY=VALUE:EFFECT or KEY:EFFECT")?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    parse_taint(key, value, effect)
}

pub fn parse_amount(value: &str) -> Result<Quantity, &'static str> {
    value.parse().ok().filter(|amount: &Quantity| !amount.is_negative()).ok_or("is not a quantity such as 4 or 16Gi")
}

/// Applies one of scaleplan's own settings. Other keys pass.
pub fn apply_own_setting(spelling: Spelling, key: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    match key {
        COST => {
            let cost = value.parse().ok().filter(|cost: &f64| (0.0..1e9).contains(cost));
            group.hourly_cost = Some(cost.ok_or("is not a price such as 0.192")?);
            group.price_source = spelling.write(COST).into();
        }
        PRIORITY => group.priority = value.parse().map_err(|_| "is not a whole number")?,
        // As with a pause, someone who mistypes the value still meant to keep the group out.
        CONSOLIDATE => {
            let is_on = parse_go_bool(value);
            if is_on != Ok(true) {
                group.scale_down.no_consolidation =
                    format!("its group has {}: false", spelling.write(CONSOLIDATE)).into();
            }
            is_on.map_err(|_| "is neither true nor false, so the group is not consolidated")?;
        }
        TAINTS if value != "none" => return Err("is not read: its only value is none".into()),
        TAINTS if group.template.taints.iter().flatten().next().is_some() => {
            return Err("is not read, since the group declares a taint".into());
        }
        TAINTS => group.template.taints = Some(Vec::new()),
        PAUSED => parse_go_bool(value).map(drop).map_err(|_| "is neither true nor false, so the group is paused")?,
        _ => {
            if let Some(meant) = nearest(key, [COST, PRIORITY, PAUSED, CONSOLIDATE, TAINTS]) {
                return Err(format!("is not read. Did you mean {}?", spelling.write(meant)));
            }
        }
    }
    Ok(())
}

/// Applies one of Cluster Autoscaler's per-group options.
pub fn set_autoscaling_option(option: &str, value: &str, group: &mut NodeGroup) -> Result<(), String> {
    let unusable = |problem: String| format!("is ignored: {problem}");
    let seconds =
        || parse_go_duration(value).map(|it| Some(u32::try_from(it.as_secs()).unwrap_or(u32::MAX))).map_err(unusable);
    let share = || value.parse().ok().filter(|it| (0.0..=1.0).contains(it)).ok_or("is not a number from 0 to 1");
    match option {
        "scaledownutilizationthreshold" => group.scale_down.utilization_threshold = Some(share()?),
        "scaledowngpuutilizationthreshold" => group.scale_down.gpu_utilization_threshold = Some(share()?),
        "scaledownunneededtime" => group.scale_down.unneeded_seconds = seconds()?,
        "scaledownunreadytime" => group.scale_down.unready_seconds = seconds()?,
        "ignoredaemonsetsutilization" => {
            group.scale_down.ignore_daemon_sets = Some(parse_go_bool(value).map_err(unusable)?)
        }
        "maxnodeprovisiontime" | "maxnodestartuptime" => {
            group.provision_seconds = group.provision_seconds.max(seconds()?)
        }
        _ => return Err("is not an option of Cluster Autoscaler".into()),
    }
    Ok(())
}
