//! Finds missing IAM rights without writing: reads are tried, and writes are put to the policy simulator.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use serde::Deserialize;

use super::describe::Describer;
use super::query::Query;
use super::{ec2, tags};
use crate::cloud::Rights;
use crate::cloud::cache::Cache;
use crate::cloud::error::CallError;

pub const TERMINATE: &str = "autoscaling:TerminateInstanceInAutoScalingGroup";
pub const RESIZE: &str = "autoscaling:SetDesiredCapacity";
const WRITES: [&str; 2] = [RESIZE, TERMINATE];
const SIMULATE: &str = "iam:SimulatePrincipalPolicy";
const VERDICT_AGE: Duration = Duration::from_secs(60);

/// Asks the policy simulator before a drain, if the role may use it.
#[derive(Default)]
pub struct Simulator {
    verdicts: Cache<bool>,
    /// Once refused, it is not asked again: every denied call shows in the account's audit log.
    is_forbidden: AtomicBool,
}

impl Simulator {
    /// True only if the simulator is sure.
    pub async fn denies_terminate(&self, query: &Query, asg: &AutoScalingGroup) -> bool {
        if self.is_forbidden.load(Relaxed) {
            return false;
        }
        let ask = async {
            let results = simulate(query, &principal(query).await?, asg).await?;
            // A condition on anything but the group's tags, such as the caller's network, cannot be judged from here.
            let is_sure =
                |result: &&Answer| result.missing_context_values.member.iter().all(|key| key.contains(":ResourceTag/"));
            Ok(results
                .iter()
                .filter(is_sure)
                .any(|it| it.eval_action_name == TERMINATE && it.eval_decision != "allowed"))
        };
        match self.verdicts.get(SIMULATE, asg.auto_scaling_group_name().unwrap_or_default(), VERDICT_AGE, ask).await {
            Ok(denies) => *denies,
            Err(miss) => {
                self.is_forbidden.fetch_or(miss.error.is_denial(), Relaxed);
                false
            }
        }
    }
}

pub async fn check(describer: &Describer) -> Rights {
    let query = &describer.clients.query;
    let mut rights = Rights::default();
    let mut errors = Vec::new();
    let groups = describer
        .discovery
        .all(&describer.clients.reader)
        .await
        .map_err(|error| errors.push(error))
        .unwrap_or_default();
    errors.extend(ec2::instance_type(query, "t3.micro").await.err());
    errors.extend(ec2::image(query, "ami-00000000000000000").await.err());
    errors.extend(ec2::template_version(query, ("LaunchTemplateName", "scaleplan-check"), "1").await.err());
    if let Some(name) = groups.first().and_then(|asg| asg.auto_scaling_group_name()) {
        errors.extend(describer.launch_failure(name).await.err().map(|miss| miss.error));
        if describer.refreshes.are_watched() {
            errors
                .extend(describer.refreshes.is_under_way(&describer.clients.reader, name, Duration::ZERO).await.err());
        }
    }
    for asg in &groups {
        errors.extend(describer.managed_group(asg, Duration::MAX).await.err().map(|miss| miss.error));
        if let Some(name) = asg.launch_configuration_name() {
            errors.extend(describer.configuration(name).await.err().map(|miss| miss.error));
        }
    }
    rights.missing.extend(errors.iter().filter(|error| error.is_denial()).map(|error| error.action.to_owned()));
    match denied_writes(query, &groups).await {
        Ok(denied) => rights.missing.extend(denied),
        Err(error) => {
            rights.unknown.push(format!("{}: only {} can test them ({})", WRITES.join(", "), error.action, error.code))
        }
    }
    rights.missing.sort();
    rights.missing.dedup();
    rights
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Answer {
    #[serde(alias = "GetCallerIdentityResult", alias = "SimulatePrincipalPolicyResult", alias = "EvaluationResults")]
    inner: Option<Box<Answer>>,
    #[serde(rename = "member")]
    members: Vec<Answer>,
    arn: String,
    eval_action_name: String,
    eval_decision: String,
    missing_context_values: ContextKeys,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContextKeys {
    member: Vec<String>,
}

impl Answer {
    fn innermost(self) -> Self {
        match self.inner {
            Some(inner) => inner.innermost(),
            None => self,
        }
    }
}

async fn denied_writes(query: &Query, groups: &[AutoScalingGroup]) -> Result<Vec<String>, CallError> {
    let principal = principal(query).await?;
    let mut denied = Vec::new();
    for asg in groups {
        let results = simulate(query, &principal, asg).await?;
        let name = asg.auto_scaling_group_name().unwrap_or_default();
        let refused = results.iter().filter(|result| result.eval_decision != "allowed");
        denied.extend(refused.map(|result| format!("{} on {name}", result.eval_action_name)));
    }
    Ok(denied)
}

/// The ARN of the role or user that the calls are made as.
async fn principal(query: &Query) -> Result<String, CallError> {
    let caller = query.call::<Answer>("sts:GetCallerIdentity", &[]).await?.innermost().arn;
    Ok(match caller.split_once(":assumed-role/") {
        Some((account, session)) => {
            format!("{}:role/{}", account.replace(":sts:", ":iam:"), session.split('/').next().unwrap_or_default())
        }
        None => caller,
    })
}

/// The simulator's result for each of the writes on one group.
async fn simulate(query: &Query, principal: &str, asg: &AutoScalingGroup) -> Result<Vec<Answer>, CallError> {
    let fixed = [
        ("PolicySourceArn", principal),
        ("ResourceArns.member.1", asg.auto_scaling_group_arn().unwrap_or("*")),
        ("ActionNames.member.1", WRITES[0]),
        ("ActionNames.member.2", WRITES[1]),
    ];
    // The simulator does not look up a resource's tags, on which such policies usually rest.
    let context = tags::all(asg)
        .flat_map(|(key, value)| ["aws", "autoscaling"].map(|it| (format!("{it}:ResourceTag/{key}"), value)));
    let context: Vec<_> = (context.zip(1..))
        .flat_map(|((key, value), index)| {
            let fields = [("Name", key), ("Type", "string".into()), ("Values.member.1", value.into())];
            fields.map(|(field, value)| (format!("ContextEntries.member.{index}.ContextKey{field}"), value))
        })
        .collect();
    let parameters: Vec<_> =
        fixed.into_iter().chain(context.iter().map(|(key, value)| (key.as_str(), value.as_str()))).collect();
    Ok(query.call::<Answer>(SIMULATE, &parameters).await?.innermost().members)
}
