//! The actuator's flags: Cluster Autoscaler's names and syntax wherever the meaning is the same.

mod consolidation;
mod demand;
mod foreign;
mod planning;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{ArgAction, Parser, ValueEnum};

pub use consolidation::Consolidation;
pub use demand::Demand;
pub use planning::{Planning, Removal};

use crate::model::go::{parse_go_bool, parse_go_duration};

/// Watches a cluster, asks the scaleplan service for a plan, and applies it to the cloud's node groups.
#[derive(Clone, Debug, Parser)]
#[command(name = "scaleplan-actuator", version, args_override_self = true, mut_args = go_style)]
pub struct Flags {
    /// The scaleplan service
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    pub planner_url: reqwest::Url,
    /// A file with the service's bearer token. It is read again for each request
    #[arg(long)]
    pub planner_token_file: Option<PathBuf>,
    /// Serves the last snapshots and plans, which name every pod. Empty switches it off
    #[arg(long, default_value = "127.0.0.1:8086")]
    pub debug_address: String,
    /// Write nothing and take no Lease; log what would be done
    #[arg(long, value_parser = parse_go_bool)]
    pub dry_run: bool,
    /// List the groups and any missing rights, change nothing, and exit
    #[arg(long, value_parser = parse_go_bool)]
    pub check: bool,
    /// Default: KUBECONFIG, ~/.kube/config, or the pod's service account
    #[arg(long)]
    pub kubeconfig: Option<PathBuf>,
    /// Holds the Lease and the ConfigMaps
    #[arg(long, default_value = "kube-system")]
    pub namespace: String,
    /// Serves /metrics and /health-check
    #[arg(long, default_value = ":8085")]
    pub address: String,
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    pub scan_interval: Duration,
    /// The health check fails when the loop has not run for this long
    #[arg(long, default_value = "10m", value_parser = parse_go_duration)]
    pub max_inactivity: Duration,
    /// The health check fails when the loop has failed for this long
    #[arg(long, default_value = "15m", value_parser = parse_go_duration)]
    pub max_failing_time: Duration,
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    pub write_status_configmap: bool,
    #[arg(long, default_value = "cluster-autoscaler-status")]
    pub status_config_map_name: String,

    #[arg(long, value_enum, default_value_t = CloudProvider::Aws, help_heading = "Groups")]
    pub cloud_provider: CloudProvider,
    /// asg:tag=KEY,KEY=VALUE; label:KEY=VALUE,KEY=VALUE; mig:namePrefix=PREFIX,min=N,max=N; or clusterapi:namespace=N,clusterName=C,LABEL=VALUE
    #[arg(long, help_heading = "Groups")]
    pub node_group_auto_discovery: Vec<String>,
    /// MIN:MAX:NAME. On Google Cloud the name is the group's URL
    #[arg(long, help_heading = "Groups")]
    pub nodes: Vec<String>,
    /// AWS: the name or URL of an SQS queue with spot interruptions, rebalance advice and scheduled events. Nothing else may read it
    #[arg(long, help_heading = "Groups")]
    interruption_queue: Option<String>,
    /// Google Cloud: discover groups in all zones of the region, not only in this machine's
    #[arg(long, value_parser = parse_go_bool, help_heading = "Groups")]
    pub regional: bool,
    /// Azure's JSON, Google Cloud's INI, externalgrpc's YAML, or the kubeconfig of Cluster API's management cluster
    #[arg(long, help_heading = "Groups")]
    pub cloud_config: Option<PathBuf>,
    /// Cluster API: without --cloud-config, the management cluster is the one that this pod runs in
    #[arg(long, value_parser = parse_go_bool, help_heading = "Groups")]
    pub clusterapi_cloud_config_authoritative: bool,
    /// With `priority` among them, groups are ranked by that expander's ConfigMap. Cost decides the rest
    #[arg(long, value_delimiter = ',', help_heading = "Groups")]
    pub expander: Vec<String>,
    /// Raise a group that is below its minimum
    #[arg(long, default_value = "true", value_parser = parse_go_bool, help_heading = "Groups")]
    pub enforce_node_group_min_size: bool,
    /// Scale although the cluster has no Ready node
    #[arg(long, default_value = "true", value_parser = parse_go_bool, help_heading = "Groups")]
    pub scale_up_from_zero: bool,

    /// Nominate pending pods to the new nodes that the plan puts them on
    #[arg(long, default_value = "true", value_parser = parse_go_bool, help_heading = "Steering")]
    pub steer: bool,
    #[arg(long, default_value = "300", help_heading = "Steering")]
    pub max_nominations_per_second: NonZeroU32,

    #[command(flatten, next_help_heading = "Scale-up")]
    pub planning: Planning,
    #[command(flatten, next_help_heading = "Devices, requests and headroom")]
    pub demand: Demand,
    #[command(flatten, next_help_heading = "Scale-down")]
    pub removal: Removal,
    #[command(flatten, next_help_heading = "Consolidation and replacement")]
    pub consolidation: Consolidation,
    #[command(flatten, next_help_heading = "Leader election")]
    pub election: Election,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum CloudProvider {
    Aws,
    Azure,
    Gce,
    Clusterapi,
    Externalgrpc,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Election {
    #[arg(long, default_value = "true", value_parser = parse_go_bool)]
    pub leader_elect: bool,
    #[arg(long, default_value = "cluster-autoscaler")]
    pub leader_elect_resource_name: String,
    /// Empty, or the same as --namespace
    #[arg(long, default_value = "")]
    leader_elect_resource_namespace: String,
    #[arg(long, default_value = "15s", value_parser = positive_duration)]
    pub leader_elect_lease_duration: Duration,
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    pub leader_elect_renew_deadline: Duration,
    #[arg(long, default_value = "2s", value_parser = positive_duration)]
    pub leader_elect_retry_period: Duration,
    /// Act although another namespace has a held Lease of the same name, as in a cluster that hosts other clusters' autoscalers
    #[arg(long, value_parser = parse_go_bool)]
    pub ignore_other_autoscalers: bool,
}

/// A switch is `--flag` or `--flag=false`, and a number may be negative.
fn go_style(arg: clap::Arg) -> clap::Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg.allow_negative_numbers(true);
    }
    let has_default = !arg.get_default_values().is_empty();
    let switch = arg
        .action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL");
    if has_default { switch } else { switch.default_value("false") }
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    parse_go_duration(text).and_then(|it| if it.is_zero() { Err("it must be above zero".into()) } else { Ok(it) })
}

impl Flags {
    /// Also returns the flags that were accepted but do nothing here. A `clap::Error` is for `main` to print.
    pub fn read(arguments: impl IntoIterator<Item = String>) -> Result<(Self, Vec<String>)> {
        let (own, mut needless) = foreign::split_off_needless(arguments)?;
        let flags = Self::try_parse_from(std::iter::once("scaleplan-actuator".to_owned()).chain(own))?;
        for expander in flags.expander.iter().filter(|it| *it != "priority") {
            if !["least-waste", "most-pods", "least-nodes", "random", "price"].contains(&expander.as_str()) {
                bail!("--expander={expander} is not supported: use priority, or leave the choice to cost");
            }
            needless.push(format!("--expander={expander}"));
        }
        if flags.cloud_provider == CloudProvider::Aws && flags.cloud_config.is_some() {
            bail!(
                "--cloud-config is not read on AWS: set its endpoints in AWS_ENDPOINT_URL_AUTO_SCALING, _EC2 and _EKS"
            );
        }
        if flags.cloud_provider != CloudProvider::Aws && flags.interruption_queue().is_some() {
            bail!("--interruption-queue is read only on AWS: it names an SQS queue");
        }
        if flags.cloud_provider == CloudProvider::Clusterapi && !flags.nodes.is_empty() {
            bail!("--nodes is not read with Cluster API: a group's bounds are its annotations");
        }
        let names_groups = !flags.nodes.is_empty() || !flags.node_group_auto_discovery.is_empty();
        if flags.cloud_provider == CloudProvider::Externalgrpc && names_groups {
            bail!(
                "--nodes and --node-group-auto-discovery are not read with externalgrpc: its server names the groups"
            );
        }
        let election = &flags.election;
        if !["", &flags.namespace].contains(&election.leader_elect_resource_namespace.as_str()) {
            bail!("--leader-elect-resource-namespace must be the same as --namespace, which holds the Lease");
        }
        if election.leader_elect_retry_period >= election.leader_elect_renew_deadline
            || election.leader_elect_renew_deadline >= election.leader_elect_lease_duration
        {
            bail!(
                "--leader-elect-retry-period, -renew-deadline and -lease-duration must each be shorter than the next"
            );
        }
        Ok((flags, needless))
    }

    pub fn holds_a_lease(&self) -> bool {
        self.election.leader_elect && !self.dry_run
    }

    pub fn interruption_queue(&self) -> Option<&str> {
        self.interruption_queue.as_deref().filter(|queue| !queue.is_empty())
    }

    pub fn uses_priorities(&self) -> bool {
        self.expander.iter().any(|expander| expander == "priority")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<(Flags, Vec<String>)> {
        Flags::read(line.split_whitespace().map(String::from))
    }

    #[test]
    fn takes_the_arguments_of_cluster_autoscalers_chart() {
        let line = "--cloud-provider=aws --namespace=infra --logtostderr=true --stderrthreshold info -v=4 \
                    --balance-similar-node-groups --expander priority,least-waste --skip-nodes-with-local-storage=false \
                    --expendable-pods-priority-cutoff -5 --scan-interval=5s --scan-interval=1m30s --cores-total=8:64 \
                    --capacity-quotas-enabled=false --startup-taint-prefix=example.com/ --kubeconfig=";
        let (flags, needless) = read(line).unwrap();
        let options = flags.planning.options(&flags.removal);
        assert_eq!(needless.len(), 6, "{needless:?}");
        assert_eq!((flags.scan_interval.as_secs(), flags.uses_priorities(), flags.dry_run), (90, true, false));
        assert_eq!(
            (options.expendable_priority_cutoff, options.scale_down.skip_local_storage),
            (Some(-5), Some(false))
        );
        assert_eq!(
            (options.scale_down.min_cores_total, options.max_cores_total, options.max_nodes_total),
            (8, Some(64), None)
        );
        assert_eq!(options.startup_taints, ["example.com/*"]);
    }

    #[test]
    fn takes_every_flag_of_cluster_autoscaler_at_its_default() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/cluster-autoscaler-flags.txt");
        let all = std::fs::read_to_string(path).unwrap();
        assert!(all.lines().count() > 140);
        let (flags, _) = read(&all).unwrap();
        // By default a pod gets its whole grace period here.
        let (plain, _) = read("--max-graceful-termination-sec=600").unwrap();
        assert_eq!(flags.planning.options(&flags.removal), plain.planning.options(&plain.removal));
    }

    #[test]
    fn takes_values_that_cluster_autoscaler_takes() {
        let line = "--namespace=a --leader-elect-resource-namespace=a --max-total-unready-percentage=33.5 \
                    --force-delete-unregistered-nodes --node-group-backoff-reset-timeout=1h --enable-proactive-scaleup=False";
        let (flags, needless) = read(line).unwrap();
        let scale_down = flags.planning.options(&flags.removal).scale_down;
        assert_eq!(needless, ["--enable-proactive-scaleup"]);
        assert_eq!((scale_down.max_unready_percent, scale_down.replace_stuck), (Some(33.5), true));
    }

    #[test]
    fn only_aws_takes_an_interruption_queue() {
        assert_eq!(read("--interruption-queue=spot").unwrap().0.interruption_queue(), Some("spot"));
        assert!(read("--cloud-provider=gce --interruption-queue=spot").is_err());
        assert!(read("--cloud-provider=gce --interruption-queue=").is_ok());
    }

    #[test]
    fn a_flag_whose_loss_would_matter_is_refused_by_name() {
        for flag in [
            "--cloud-config=/a",
            "--expander=grpc",
            "--drain-priority-config=1:2",
            "--enable-proactive-scaleup",
            "--leader-elect-resource-namespace=other",
            "--capacity-quotas-enabled=true",
            "--nope",
        ] {
            let error = read(flag).unwrap_err().to_string();
            assert!(error.contains(flag.split('=').next().unwrap()), "{error}");
        }
    }
}
