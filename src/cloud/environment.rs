//! Where a provider finds its own settings: variables, files, and the machine's metadata server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

/// A variable's trimmed value, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// One value from a machine's metadata server, which no proxy can reach.
pub async fn metadata(url: &str, (header, value): (&str, &str)) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).build()?;
    Ok(client.get(url).header(header, value).send().await?.error_for_status()?.text().await?.trim().to_owned())
}
