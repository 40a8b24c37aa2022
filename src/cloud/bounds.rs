//! Cluster Autoscaler's `--nodes`.

use anyhow::{Context, Result};

/// A group's smallest and largest sizes.
pub type Bounds = (i64, i64);

/// `kind_of_name` is for the error.
pub fn parse_named<'a>(flag: &'a str, kind_of_name: &str) -> Result<(&'a str, Bounds)> {
    let parse = || {
        let (min, rest) = flag.split_once(':')?;
        let (max, name) = rest.split_once(':')?;
        Some((name, parse_bounds(min, max)?)).filter(|_| !name.is_empty())
    };
    parse().with_context(|| format!("--nodes={flag}: expected MIN:MAX:{kind_of_name}, with MIN at most MAX"))
}

pub fn parse_bounds(min: &str, max: &str) -> Option<Bounds> {
    let (min, max) = (min.trim().parse::<u32>().ok()?, max.trim().parse::<u32>().ok()?);
    (min <= max).then_some((min.into(), max.into()))
}
