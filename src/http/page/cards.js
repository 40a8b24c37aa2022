// How one refusal, new node, explanation or group is shown, in the overview and among search results alike.

import { dateAndTime, counted, element, folded, list, table } from "./elements.js";

/** @type {(plan: Plan, group: string) => Template | undefined} */
export const templateOf = (plan, group) => plan.nodeGroups.find((it) => it.name === group)?.template;

/**
 * Whether the price of any of the entries' groups is an estimate.
 * @param {Plan} plan
 * @param {{nodeGroup: string}[]} entries
 */
export function isEstimate(plan, entries) {
  const groups = new Set(entries.map((it) => it.nodeGroup));
  return plan.nodeGroups.some((it) => groups.has(it.name) && it.template?.price?.isEstimate);
}

/** @param {string[]} pods */
function podList(pods) {
  if (pods.length === 1) return element("div", pods[0]);
  return folded("details", `${pods[0]} and ${pods.length - 1} more`, () => list("div", pods, (pod) => element("div", pod)));
}

/** @param {Reason} it */
function reason(it) {
  return element("p.reason", element("span.code", it.code), ` ${it.message}.`, element("div.hint", it.hint));
}

/**
 * The nearest group's reasons come first, since the others' hints would mislead.
 * @param {GroupRefusal[]} groups
 * @param {number} omitted
 */
function refusals([nearest, ...others], omitted) {
  if (!nearest) return [];
  /** @param {GroupRefusal} group */
  const draw = (group) => element("div", element("h3", group.nodeGroup), ...group.reasons.map(reason));
  const rest = () => element("div", list("div", others, draw), omitted ? `And ${counted(omitted, "group")}, further off.` : "");
  return [
    element("div.nearest", element("div.dim", `Nearest group: ${nearest.nodeGroup}`), ...nearest.reasons.map(reason)),
    others.length ? folded("details.dim", `Also refused by ${counted(others.length + omitted, "other group")}`, rest) : "",
  ];
}

/** @param {Rejection} rejection */
export function rejectionCard({ pods, message, nodeGroups, omittedGroups }) {
  const why = nodeGroups.length ? refusals(nodeGroups, omittedGroups) : [element("p", message)];
  return element("div.card.refused", podList(pods), ...why);
}

/** @param {Reservation} reservation */
export function reservationCard({ kind, name, code, message, nodeGroups }) {
  const state = element("p", element("span.code", code), ` ${message}`);
  return element("div.card", element("div", `${kind} ${name}`), state, ...refusals(nodeGroups ?? [], 0));
}

/** @param {Explanation} explanation */
export function explanationCard({ pod, message, nodeGroups }) {
  const verdicts = list("div", nodeGroups, (it) =>
    element("div", element("p", element("b", `${it.nodeGroup} (${it.code})`), `: ${it.message}.`), ...it.reasons.map(reason)),
  );
  return element("div.card", element("div", pod), element("p", message), verdicts);
}

/** @param {string | undefined} quantity */
function amount(quantity) {
  const [, number, prefix, binary] = /^([\d.]+)([mkKMGTPE]?)(i?)$/.exec(quantity ?? "") ?? [];
  const power = prefix === "m" ? -1 : " KMGTPE".indexOf((prefix || " ").toUpperCase());
  return Number(number ?? 0) * (binary ? 1024 : 1000) ** power;
}

/**
 * @param {NewNode} node
 * @param {Template | undefined} template
 */
export function newNodeCard(node, template) {
  const resources = Object.keys(node.requested).filter((name) => name !== "pods" && amount(template?.allocatable[name]));
  const bars = resources.map((name) => {
    const share = amount(node.requested[name]) / amount(template?.allocatable[name]);
    const bar = Object.assign(document.createElement("progress"), { value: share });
    bar.title = `${node.requested[name]} of ${template?.allocatable[name]} ${name}`;
    return element("div.bar", name.replace(/.*[/-]/, ""), bar, `${Math.round(100 * share)}%`);
  });
  const reserved = (node.reservedFor ?? []).map((name) => element("div", `Room for ${name}`));
  const spare = reserved.length ? "" : element("div", "No pods: it is for a minimum, a replacement, or to be sure of a zone.");
  return element("div.node", element("div.dim", node.zone ?? ""), ...bars, ...reserved, node.pods.length ? podList(node.pods) : spare);
}

/** @param {Template} template */
function templateTable(template) {
  const { price, sources } = template;
  const parts = /** @type {const} */ (["allocatable", "labels", "volumeLimits"]);
  const fields = parts.flatMap((part) => Object.entries(template[part]).map(([key, value]) => [`${part}.${key}`, String(value)]));
  const taints = template.taints.map((it) => `${it.key}${it.value ? `=${it.value}` : ""}:${it.effect}`);
  const priceSource = `${price?.isEstimate ? "estimated from " : ""}${price?.source ?? sources.hourlyCost}`;
  const rows = [
    ["hourlyCost", String(template.hourlyCost), priceSource + (price?.asOf ? `, as of ${price.asOf.slice(0, 10)}` : "")],
    ["taints", taints.join(", ") || "none", sources.taints],
    ...fields.map(([field, value]) => [field, value, sources[field] ?? ""]),
    ...(template.devices ?? []).map((it) => [`devices.${it.driver}`, String(it.count), it.source]),
    ["zones", template.zones.join(", "), ""],
    ["daemons", template.daemons.join(", "), ""],
  ];
  return table("table.wordy", ["Field", "Value", "Source"], rows.filter(([, value]) => value));
}

/** @param {Group} group */
export function groupRow({ name, minSize, maxSize, targetSize, members, backoff, template }) {
  const outdated = members?.outdated ? `, ${members.outdated} outdated` : "";
  const summary = `${name}: size ${targetSize} of ${minSize} to ${maxSize}${outdated}${backoff ? `, in backoff (${backoff.code})` : ""}`;
  return folded("details.row.group", summary, () =>
    element(
      "div",
      backoff ? element("p.error", `${backoff.message} Not tried again before ${dateAndTime(backoff.until)}.`) : "",
      template ? templateTable(template) : element("p", "The size of its nodes is unknown."),
    ),
  );
}
