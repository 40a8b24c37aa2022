// Which nodes can go and when, why the others stay, and what consolidation could save.

import { isEstimate } from "./cards.js";
import { dateAndTime, counted, element, folded, money, section, table } from "./elements.js";

/** @typedef {{node: string, nodeGroup: string, when: string, why: string, hourlySaving?: number}} Leaver */

const TIMED_CODES = ["NotUnneededLongEnough", "Cooldown"];

/**
 * The nodes that can go, soonest first, and those that are needed.
 * @param {Plan} plan
 * @returns {{leavers: Leaver[], stayers: Kept[]}}
 */
export function nodeVerdicts({ scaleDown: { removals, unneeded, kept } }) {
  const unneededByName = new Map(unneeded.map((it) => [it.node, it]));
  const now = removals.map((it) => ({ ...unneededByName.get(it.node), ...it, when: "now", why: it.message ?? "" }));
  const waiting = kept.filter((it) => unneededByName.has(it.node)).map((it) => ({ ...unneededByName.get(it.node), ...it }));
  /** @param {typeof waiting[0]} it */
  const timerEnd = (it) => (TIMED_CODES.includes(it.code) && it.removableAt) || "";
  waiting.sort((a, b) => timerEnd(a).localeCompare(timerEnd(b)));
  const later = waiting.map((it) => ({
    ...it,
    when: timerEnd(it) ? `from ${dateAndTime(timerEnd(it))}` : "later",
    why: `${it.code}: ${it.message}`,
  }));
  return { leavers: [...now, ...later], stayers: kept.filter((it) => !unneededByName.has(it.node)) };
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} key
 */
const grouped = (items, key) => [...Map.groupBy(items, key)];

/**
 * A line each for scale-down and consolidation, where they can save something, and for outdated nodes.
 * @param {Plan} plan
 */
export function savingHeadlines(plan) {
  const { unneeded, hourlySaving } = plan.scaleDown;
  const { leavers } = nodeVerdicts(plan);
  const times = grouped(leavers, (it) => it.when).map(([when, nodes]) => `${nodes.length} ${when}`);
  const when = times.length > 3 ? `${times.slice(0, 3).join(", ")}, and the rest later` : times.join(", ");
  const saving = hourlySaving ? `, saving ${money(hourlySaving, isEstimate(plan, unneeded))} an hour` : "";
  const more = plan.consolidation;
  const outdated = plan.nodeGroups.reduce((sum, group) => sum + (group.members?.outdated ?? 0), 0);
  return [
    leavers.length ? element("p.headline", element("b", `${counted(leavers.length, "node")} can go${saving}`), `: ${when}.`) : "",
    more?.savings.length ? element("p", `Consolidation could save ${money(more.hourlySaving, more.isEstimate)} an hour.`) : "",
    outdated ? element("p", `${counted(outdated, "outdated node")}, from an older launch specification.`) : "",
  ];
}

/** @param {Plan} plan */
export function leaverSection(plan) {
  const { leavers } = nodeVerdicts(plan);
  const estimated = new Set(plan.nodeGroups.filter((it) => it.template?.price?.isEstimate).map((it) => it.name));
  /** @param {Leaver} it */
  const saving = (it) => (it.hourlySaving ? money(it.hourlySaving, estimated.has(it.nodeGroup)) : "");
  const rows = leavers.map((it) => [it.node, it.nodeGroup, it.when, saving(it), it.why]);
  return section("Nodes that can go", rows, () => [table("table.wordy", ["Node", "Group", "When", "Saving an hour", "Why"], rows, 5)]);
}

/** @param {Plan} plan */
export function replacementSection({ scaleDown: { replacements = [] } }) {
  const rows = replacements.map((it) => [it.code, it.message]);
  return section("Nodes being replaced", rows, () => [table("table.wordy", ["Why", "How far it has got"], rows)]);
}

/**
 * One fold for each code, the commonest first.
 * @param {Kept[]} kept
 */
function byCode(kept) {
  const codes = grouped(kept, (it) => it.code).sort(([, a], [, b]) => b.length - a.length);
  return codes.map(([code, nodes]) => {
    const summary = `${code}: ${counted(nodes.length, "node")}, such as ${nodes[0].node}: ${nodes[0].message}`;
    const rows = nodes.map((it) => [it.node, it.nodeGroup, it.message]);
    return folded("details.row", summary, () => table("table.wordy", ["Node", "Group", "Why"], rows));
  });
}

/** @param {Plan} plan */
export function stayerSection(plan) {
  const { stayers } = nodeVerdicts(plan);
  return section("Nodes that stay", stayers, () => byCode(stayers));
}

/** @param {Plan} plan */
export function consolidationSection({ consolidation }) {
  if (!consolidation) return "";
  const { savings, blocked, notJudged } = consolidation;
  const rows = savings.map(({ replacement, message }) => [
    message,
    money(replacement.hourlySaving ?? 0, consolidation.isEstimate),
    String(replacement.evictions ?? 0),
  ]);
  return section("Consolidation", [...savings, ...blocked], () => [
    rows.length ? table("table.wordy", ["Change", "Saving an hour", "Evictions"], rows) : element("p", "No saving was found."),
    blocked.length ? element("h3", "Nodes that it leaves alone") : "",
    ...byCode(blocked),
    notJudged ? element("p.dim", `The search did not get to ${counted(notJudged, "node")}.`) : "",
  ]);
}
