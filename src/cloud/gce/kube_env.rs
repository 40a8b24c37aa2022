//! What a template's `kube-env` declares about its nodes.
//!
//! It holds credentials too. Only the few keys below are kept, and no error quotes it.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
struct Keys {
    autoscaler_env_vars: Option<String>,
    node_labels: Option<String>,
    node_taints: Option<String>,
    kubelet_test_args: Option<String>,
    cluster_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeEnv {
    pub labels: BTreeMap<String, String>,
    /// As the kubelet's flag has them.
    pub taints: Vec<String>,
    pub reserved: Option<BTreeMap<String, String>>,
    pub eviction: BTreeMap<String, String>,
    pub resources: BTreeMap<String, String>,
    pub options: BTreeMap<String, String>,
    pub is_windows: bool,
    pub is_ubuntu: bool,
    pub is_arm: bool,
    pub local_ssds: i64,
    /// Pods get no room on the boot disk.
    pub blocks_boot_disk: bool,
    pub cluster: String,
    /// The names in `AUTOSCALER_ENV_VARS`, without their values.
    pub names: Vec<String>,
}

pub const LIST_NAMES: [&str; 6] =
    ["node_labels", "node_taints", "kube_reserved", "evictionHard", "extended_resources", "autoscaling_options"];

impl KubeEnv {
    /// `None` if it is not a YAML map.
    pub fn parse(text: &str) -> Option<Self> {
        let keys: Keys = serde_saphyr::from_str(text).ok()?;
        let variables = pairs(&keys.autoscaler_env_vars.unwrap_or_default(), ';');
        let variable = |name: &str| variables.get(name).map(String::as_str);
        let list = |name: &str| pairs(variable(name).unwrap_or_default(), ',');
        let arguments = keys.kubelet_test_args.unwrap_or_default();
        let reserved_by_flag = arguments.split_whitespace().find_map(|flag| flag.strip_prefix("--kube-reserved="));
        let taints = variable("node_taints").or(keys.node_taints.as_deref()).unwrap_or_default();
        Some(Self {
            labels: pairs(variable("node_labels").or(keys.node_labels.as_deref()).unwrap_or_default(), ','),
            taints: taints.split(',').map(unquoted).filter(|taint| !taint.is_empty()).collect(),
            reserved: variable("kube_reserved").or(reserved_by_flag).map(|list| pairs(list, ',')),
            eviction: list("evictionHard"),
            resources: list("extended_resources"),
            options: list("autoscaling_options"),
            is_windows: variable("os") == Some("windows"),
            is_ubuntu: variable("os_distribution").is_some_and(|name| name.starts_with("ubuntu")),
            is_arm: variable("arch") == Some("arm64"),
            local_ssds: variable("ephemeral_storage_local_ssd_count")
                .and_then(|it| it.parse::<u8>().ok())
                .map_or(0, i64::from),
            blocks_boot_disk: variable("BLOCK_EPH_STORAGE_BOOT_DISK") == Some("true"),
            cluster: keys.cluster_name.unwrap_or_default(),
            names: variables.keys().cloned().collect(),
        })
    }
}

fn pairs(text: &str, separator: char) -> BTreeMap<String, String> {
    let pairs = text.split(separator).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (unquoted(name), unquoted(value))).collect()
}

fn unquoted(text: &str) -> String {
    text.trim_matches(|it: char| it.is_whitespace() || it == '"' || it == '\'').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_yaml_and_keeps_no_secret() {
        let text = "KUBELET_KEY: hunter2\nCLUSTER_NAME: 123\nNODE_TAINTS: old:NoSchedule\nNUM_NODES: 3\n\
                    AUTOSCALER_ENV_VARS: kube_reserved=cpu=80m,memory=2536Mi;node_labels=a=b,\n  c=;token=hunter2;evictionHard=\n";
        let found = KubeEnv::parse(text).unwrap();
        assert_eq!(found.labels, [("a".into(), "b".into()), ("c".into(), String::new())].into());
        assert_eq!((&found.taints[..], found.cluster.as_str()), (&["old:NoSchedule".to_owned()][..], "123"));
        assert_eq!(found.reserved.as_ref().unwrap()["memory"], "2536Mi");
        assert!(!format!("{found:?}").contains("hunter2"));
        assert_eq!(KubeEnv::parse("KUBELET_KEY: [hunter2"), None);
    }
}
