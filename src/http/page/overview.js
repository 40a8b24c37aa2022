// A whole plan: the totals, a summary by group, and then what needs someone's attention first.

import { explanationCard, groupRow, isEstimate, newNodeCard, rejectionCard, reservationCard, templateOf } from "./cards.js";
import { counted, element, list, money, section, table } from "./elements.js";
import { consolidationSection, leaverSection, nodeVerdicts, replacementSection, savingHeadlines, stayerSection } from "./scale-down.js";

/** @param {Plan} plan */
function totals(plan) {
  const { pendingPods, rejectedPods, addedNodes, addedHourlyCost } = plan.summary;
  const isEstimated = isEstimate(plan, plan.scaleUps);
  const isUnknown = plan.scaleUps.some((it) => !templateOf(plan, it.nodeGroup));
  const cost = isUnknown
    ? [`over ${money(addedHourlyCost, false)}`, "more an hour; a price is unknown"]
    : [money(addedHourlyCost, isEstimated), isEstimated ? "more an hour, estimated" : "more an hour"];
  const figures = [
    [pendingPods, "pending pods"],
    [rejectedPods, "refused"],
    [addedNodes, "new nodes"],
    cost,
  ];
  return element("div.figures", ...figures.map(([value, label]) => element("div", element("b", String(value)), String(label))));
}

/** @param {Plan} plan */
function warningHeadline({ warnings }) {
  const codes = [...new Set(warnings.map((it) => it.code))].join(", ");
  const link = Object.assign(element("a", `${counted(warnings.length, "warning")}: ${codes}`), { href: "#warnings" });
  return warnings.length ? element("p", link) : "";
}

/**
 * The groups that would change.
 * @param {Plan} plan
 */
function summaryByGroup(plan) {
  const leavers = Map.groupBy(nodeVerdicts(plan).leavers, (it) => it.nodeGroup);
  const rows = plan.nodeGroups.flatMap(({ name, targetSize, template }) => {
    const added = plan.scaleUps.find((it) => it.nodeGroup === name)?.nodes.length ?? 0;
    const leaving = leavers.get(name) ?? [];
    const change = added * (template?.hourlyCost ?? 0) - leaving.reduce((sum, it) => sum + (it.hourlySaving ?? 0), 0);
    const isKnown = template && leaving.every((it) => it.hourlySaving !== undefined);
    const cost = isKnown ? `${template.price?.isEstimate ? "about " : ""}${change > 0 ? "+" : ""}${change.toFixed(2)}` : "unknown";
    return added || leaving.length ? [[name, `${targetSize} → ${targetSize + added - leaving.length}`, cost]] : [];
  });
  return rows.length ? table("table.summary", ["Group", "Nodes", "Cost an hour"], rows, 8) : element("p", "No group changes.");
}

/**
 * @param {Plan} plan
 * @param {ScaleUp} scaleUp
 */
function newNodes(plan, { nodeGroup, from, to, nodes }) {
  const template = templateOf(plan, nodeGroup);
  return element("div", element("h3", `${nodeGroup}: ${from} → ${to}`), list("div.nodes", nodes, (it) => newNodeCard(it, template), 12));
}

/**
 * The pending pods that need no new node, each with its outcome.
 * @param {Plan} plan
 */
export function otherPods(plan) {
  return [
    ...plan.fitsExisting.map((it) => [it.pod, `Fits the existing node ${it.node}.`]),
    ...plan.fitsUpcoming.map((it) => [
      it.pod,
      `Will fit ${it.node ? `node ${it.node}` : "a node that is on its way"}${it.nodeGroup ? ` in group ${it.nodeGroup}` : ""}.`,
    ]),
    ...plan.ignored.map((it) => [it.pod, `Not planned for: ${it.code}.`]),
  ];
}

/** @param {Loaded} loaded */
export function overview({ plan, notes = [] }) {
  const { explanations = [], reservations = [], rejections, scaleUps, nodeGroups } = plan;
  const warnings = [...plan.warnings, ...notes.map((message) => ({ code: "Note", message }))];
  const others = otherPods(plan);
  return [
    totals(plan),
    ...savingHeadlines(plan),
    warningHeadline(plan),
    summaryByGroup(plan),
    section("Explanations", explanations, () => explanations.map(explanationCard)),
    section("Refused pods", rejections, () => [list("div", rejections, rejectionCard, 8)]),
    leaverSection(plan),
    replacementSection(plan),
    stayerSection(plan),
    section("Warnings", warnings, () => [list("div", warnings, (it) => element("p.warning", element("span.code", it.code), ` ${it.message}`), 8)]),
    section("Requests and headroom", reservations, () => [list("div", reservations, reservationCard, 8)]),
    section("New nodes", scaleUps, () => [list("div", scaleUps, (it) => newNodes(plan, it))]),
    section("Other pending pods", others, () => [table("table.wordy", ["Pod", "Outcome"], others, 8)]),
    consolidationSection(plan),
    section("Groups and their templates", nodeGroups, () => [list("div", nodeGroups, groupRow)]),
  ];
}
