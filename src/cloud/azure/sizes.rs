//! What a VM size holds: by Azure's list for the region, or else by a built-in table.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::api::ResourceSku;
use crate::model::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Size {
    pub cores: i64,
    pub mebibytes: i64,
    pub accelerators: i64,
    pub is_arm: bool,
    pub data_disks: Option<i64>,
}

/// By the name in lower case.
pub type Sizes = HashMap<String, Size>;

pub fn of_skus(skus: &[ResourceSku]) -> Sizes {
    let size = |sku: &ResourceSku| {
        let text = |name: &str| sku.capabilities.iter().find(|it| it.name == name).map(|it| it.value.as_str());
        let count = |name: &str| text(name)?.parse::<u16>().ok().map(i64::from);
        Some(Size {
            // `vCPUs` is too high for a size with constrained cores.
            cores: count("vCPUsAvailable").or(count("vCPUs"))?,
            mebibytes: mebibytes(text("MemoryGB")?)?,
            accelerators: count("GPUs").unwrap_or(0),
            is_arm: text("CpuArchitectureType") == Some("Arm64"),
            data_disks: count("MaxDataDiskCount"),
        })
    };
    let machines = skus.iter().filter(|sku| sku.resource_type == "virtualMachines");
    machines.filter_map(|sku| Some((sku.name.to_lowercase(), size(sku)?))).collect()
}

fn mebibytes(gibibytes: &str) -> Option<i64> {
    gibibytes.parse().ok().filter(|it| (0.0..1e6).contains(it)).map(|it: f64| (it * 1024.0) as i64)
}

/// After the date, each entry is `SIZE=CORES,GIB,ACCELERATORS,DOLLARS_AN_HOUR`. An unknown price is 0.
const TABLE: &str = include_str!("sizes.txt");

static ENTRIES: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
    let entries = TABLE.split_whitespace().filter_map(|entry| entry.split_once('='));
    entries.map(|(name, facts)| (name.to_lowercase(), facts)).collect()
});

fn facts(name: &str) -> Option<Vec<&'static str>> {
    Some(ENTRIES.get(name.to_lowercase().strip_prefix("standard_")?)?.split(',').collect())
}

pub fn built_in(name: &str) -> Option<Size> {
    let [cores, gibibytes, accelerators, _] = facts(name)?[..] else { return None };
    // The letters after the number tell the features, and `p` is for Arm.
    let features = name.split('_').nth(1)?.trim_start_matches(|it: char| it.is_ascii_alphabetic());
    Some(Size {
        cores: cores.parse().ok()?,
        mebibytes: mebibytes(gibibytes)?,
        accelerators: accelerators.parse().ok()?,
        is_arm: features.contains('p'),
        data_disks: None,
    })
}

/// Dollars an hour for Linux, on demand, in East US.
pub fn built_in_price(name: &str) -> Option<f64> {
    facts(name)?.last()?.parse().ok().filter(|price| *price > 0.0)
}

pub fn table_date() -> Option<Time> {
    format!("{}T00:00:00Z", ENTRIES.get("date")?).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_whole_and_knows_constrained_and_arm_sizes() {
        assert!(ENTRIES.keys().all(|name| name == "date" || built_in(&format!("standard_{name}")).is_some()));
        let brief = |name| built_in(name).map(|it| (it.cores, it.mebibytes / 1024, it.accelerators, it.is_arm));
        assert_eq!(brief("Standard_E8-2s_v5"), Some((2, 64, 0, false)));
        assert_eq!(brief("standard_d2ps_v5"), Some((2, 8, 0, true)));
        assert_eq!(brief("Standard_NP10s"), Some((10, 168, 1, false)));
        assert_eq!(
            ["Standard_D4s_v5", "Standard_D2as_v5", "m5.large"].map(built_in_price),
            [Some(0.192), Some(0.086), None]
        );
        assert!(table_date().is_some());
    }
}
