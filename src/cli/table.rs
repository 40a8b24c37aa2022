//! A plan for people to read.

use std::collections::BTreeMap;

use crate::model::api::{
    Consolidation, Explanation, GroupRefusal, Plan, Reason, Rejection, Reservation, Saving, ScaleUp, TemplateReport,
};
use crate::model::k8s::well_known::{CPU, MEMORY};
use crate::words::{counted, listed};

/// The rest are in `-o json`.
const MOST_REJECTIONS: usize = 20;
const MOST_SAVINGS: usize = 10;
const MOST_GROUPS: usize = 5;

pub fn render(plan: &Plan) -> String {
    if !plan.explanations.is_empty() {
        return plan.explanations.iter().flat_map(explanation).collect::<Vec<_>>().join("\n");
    }
    let mut lines = Vec::new();
    if plan.scale_ups.is_empty() {
        lines.push("No nodes to add.".into());
    } else {
        let header = ["GROUP", "SIZE", "NEW", "PODS", "CPU", "MEMORY", "COST/H"].map(String::from);
        lines.extend(columns(std::iter::once(header).chain(plan.scale_ups.iter().map(|it| row(plan, it))).collect()));
        let nodes = counted(plan.summary.added_nodes, "node");
        let cost = plan.summary.added_hourly_cost;
        let unpriced = listed(plan.scale_ups.iter().filter(|it| template(plan, it).is_none()).map(|it| &it.node_group));
        let is_estimate = plan.scale_ups.iter().any(|it| template(plan, it).is_some_and(is_estimated));
        lines.push(match unpriced.as_str() {
            "" => format!("\nAdd {nodes} for {}{cost:.2} an hour.", if is_estimate { "about " } else { "" }),
            _ => format!("\nAdd {nodes} for more than {cost:.2} an hour: the price of {unpriced} is unknown."),
        });
    }
    let places = ["on new nodes", "on existing nodes", "on upcoming nodes", "refused", "ignored"];
    let outcomes = plan.pods_by_outcome().into_iter().zip(places).filter(|((_, pods), _)| *pods > 0);
    let outcomes: Vec<_> = outcomes.map(|((_, pods), place)| format!("{pods} {place}")).collect();
    lines.push(match plan.summary.pending_pods {
        0 => "No pods are pending.".into(),
        pods => format!("{}: {}.", counted(pods, "pending pod"), outcomes.join(", ")),
    });

    let removals = &plan.scale_down.removals;
    let unneeded = &plan.scale_down.unneeded;
    if !unneeded.is_empty() {
        let names = listed(unneeded.iter().map(|it| &it.node));
        lines.push(format!(
            "{} unneeded ({names}), of which {} can go now.",
            counted(unneeded.len(), "node"),
            removals.iter().filter(|removal| unneeded.iter().any(|it| it.node == removal.node)).count()
        ));
    }
    let outdated = plan.node_groups.iter().filter(|group| group.members.outdated > 0);
    lines.extend(
        outdated.map(|group| format!("Group {} has {}.", group.name, counted(group.members.outdated, "outdated node"))),
    );
    lines.extend(plan.scale_down.replacements.iter().map(|it| format!("Replacing ({}): {}.", it.code, it.message)));
    lines.extend(consolidation(&plan.consolidation));
    for Reservation { kind, name, code, message, node_groups, .. } in &plan.reservations {
        lines.push(format!("\n{kind} {name} ({code}): {message}"));
        lines.extend(node_groups.iter().flat_map(|group| &group.reasons).take(1).map(|it| format!("  {}", it.hint)));
    }

    lines.extend(plan.rejections.iter().take(MOST_REJECTIONS).flat_map(rejection));
    if let Some(more @ 1..) = plan.rejections.len().checked_sub(MOST_REJECTIONS) {
        lines.push(format!("\n{}: see -o json.", counted(more, "more refusal")));
    }
    let mut ignored = BTreeMap::<_, Vec<_>>::new();
    plan.ignored.iter().for_each(|it| ignored.entry(it.code).or_default().push(&it.pod));
    lines.extend(ignored.into_iter().map(|(code, pods)| format!("\nIGNORED {} ({code})", listed(pods))));
    lines.extend(plan.warnings.iter().map(|warning| format!("\nWARNING {}: {}", warning.code, warning.message)));
    lines.join("\n")
}

fn consolidation(
    Consolidation { hourly_saving, is_estimate, savings, blocked, not_judged, .. }: &Consolidation,
) -> Vec<String> {
    if savings.is_empty() {
        return Vec::new();
    }
    let about = if *is_estimate { "about " } else { "" };
    let mut lines = vec![format!("\nConsolidation could save {about}{hourly_saving:.2} an hour.")];
    let saving = |it: &Saving| format!("  {:.2}  {}", it.replacement.hourly_saving, it.message);
    lines.extend(savings.iter().take(MOST_SAVINGS).map(saving));
    if let Some(more @ 1..) = savings.len().checked_sub(MOST_SAVINGS) {
        lines.push(format!("  and {more} more: see -o json."));
    }
    let mut by_code = BTreeMap::<_, Vec<_>>::new();
    blocked.iter().for_each(|kept| by_code.entry(kept.code).or_default().push(kept));
    for (code, all) in by_code {
        lines.push(format!(
            "  {code} keeps {}, such as {}: {}.",
            counted(all.len(), "node"),
            all[0].node,
            all[0].message
        ));
    }
    lines.extend((*not_judged > 0).then(|| format!("  {} not judged.", counted(*not_judged, "node"))));
    lines
}

fn template<'a>(plan: &'a Plan, scale_up: &ScaleUp) -> Option<&'a TemplateReport> {
    plan.group(&scale_up.node_group)?.template.as_ref()
}

fn is_estimated(template: &TemplateReport) -> bool {
    template.price.is_estimate
}

fn row(plan: &Plan, scale_up: &ScaleUp) -> [String; 7] {
    let nodes = &scale_up.nodes;
    let template = template(plan, scale_up);
    let share = |resource| {
        let room = template?.allocatable.get(resource).filter(|room| room.millis() > 0)?.millis() as f64;
        let used =
            nodes.iter().filter_map(|node| node.requested.get(resource)).fold(0.0, |sum, it| sum + it.millis() as f64);
        Some(format!("{:.0}%", 100.0 * used / (room * nodes.len() as f64)))
    };
    let cost = template
        .map(|it| format!("{}{:.2}", if is_estimated(it) { "~" } else { "" }, it.hourly_cost * nodes.len() as f64));
    [
        scale_up.node_group.to_string(),
        format!("{} -> {}", scale_up.from, scale_up.to),
        nodes.len().to_string(),
        nodes.iter().map(|node| node.pods.len()).sum::<usize>().to_string(),
        share(CPU).unwrap_or("-".into()),
        share(MEMORY).unwrap_or("-".into()),
        cost.unwrap_or("-".into()),
    ]
}

fn columns<const N: usize>(rows: Vec<[String; N]>) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        cells.collect::<Vec<_>>().join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn rejection(rejection: &Rejection) -> Vec<String> {
    let mut lines = vec![format!("\nREFUSED {}", listed(&rejection.pods))];
    let mut groups: Vec<&GroupRefusal> = rejection.node_groups.iter().collect();
    // A reason that lies with the pod is the same for every group.
    groups.dedup_by(|a, b| a.reasons == b.reasons);
    if groups.is_empty() {
        lines.push(format!("  {}", rejection.message));
    }
    for reason in groups.iter().take(MOST_GROUPS).flat_map(|group| &group.reasons) {
        lines.push(reason_lines(reason, "  "));
    }
    if groups.len() > MOST_GROUPS {
        lines.push(format!("  and {}", counted(groups.len() - MOST_GROUPS + rejection.omitted_groups, "more group")));
    }
    lines
}

fn explanation(explanation: &Explanation) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", explanation.pod, explanation.message)];
    for verdict in &explanation.node_groups {
        lines.push(format!("  {} ({}): {}.", verdict.node_group, verdict.code, verdict.message));
        lines.extend(verdict.reasons.iter().map(|reason| reason_lines(reason, "    ")));
    }
    lines
}

fn reason_lines(reason: &Reason, indent: &str) -> String {
    format!("{indent}{}: {}.\n{indent}  {}", reason.code, reason.message, reason.hint)
}
