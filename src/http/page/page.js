// Draws a plan. Everything in a plan is someone's text, so it only ever becomes text nodes.

/**
 * @typedef {Record<string, string>} Strings
 * @typedef {{code: string, message: string, hint: string}} Reason
 * @typedef {{pods: string[], message: string, nodeGroups: {nodeGroup: string, reasons: Reason[]}[]}} Rejection
 * @typedef {{zone?: string, pods: string[], reservedFor?: string[], requested: Strings}} NewNode
 * @typedef {{labels: Strings, taints: {key: string, value?: string, effect: string}[], allocatable: Strings,
 *   volumeLimits: Record<string, number>, zones: string[], daemons: string[], hourlyCost: number, sources: Strings,
 *   devices?: {driver: string, count: number, source: string}[], price?: {source: string, asOf?: string, isEstimate: boolean}}} Template
 * @typedef {{name: string, minSize: number, maxSize: number, targetSize: number, backoff?: {code: string}, template?: Template}} Group
 * @typedef {{node: string, nodeGroup: string, code: string, message: string}} Kept
 * @typedef {{hourlySaving: number, isEstimate: boolean, blocked: Kept[], notJudged: number,
 *   savings: {replacement: {hourlySaving?: number, evictions?: number}, message: string}[]}} Consolidation
 * @typedef {{
 *   scaleUps: {nodeGroup: string, from: number, to: number, nodes: NewNode[]}[],
 *   fitsExisting: {pod: string, node: string}[], fitsUpcoming: {pod: string, nodeGroup: string, node?: string}[],
 *   rejections: Rejection[], ignored: {pod: string, code: string}[], warnings: {code: string, message: string}[],
 *   nodeGroups: Group[], scaleDown: {removals: {node: string, nodeGroup: string}[], kept: Kept[]}, consolidation?: Consolidation,
 *   reservations?: {kind: string, name: string, code: string, message: string, nodeGroups?: Rejection["nodeGroups"]}[],
 *   summary: {addedNodes: number, addedHourlyCost: number, pendingPods: number, rejectedPods: number}
 * }} Plan
 * @typedef {Node | string} Child
 */

const PAGE = 24;
const GRID_COLUMNS = 12;

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {{history: boolean, examples: Record<string, object>}} */
const settings = JSON.parse(byId("settings").textContent ?? "{}");

/** @type {Plan | undefined} */
let shown;

/**
 * @param {string} name A tag, and perhaps `.class`.
 * @param {...Child} children
 */
function element(name, ...children) {
  const [tag, className] = name.split(".");
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
function button(label, action) {
  const made = element("button", label);
  made.onclick = action;
  return made;
}

/**
 * Draws a page of items into `container`, and returns a button for more. A plan can hold thousands.
 * @template T
 * @param {HTMLElement} container
 * @param {T[]} items
 * @param {(item: T) => Child} draw
 */
function paged(container, items, draw) {
  let count = 0;
  const next = () => {
    const size = Math.max(PAGE, count);
    container.append(...items.slice(count, count + size).map(draw));
    count += size;
    more.textContent = `Show more (${items.length - count} left)`;
    more.hidden = count >= items.length;
  };
  const more = button("", next);
  more.className = "more";
  next();
  return more;
}

/**
 * @param {string[]} headings
 * @param {string[][]} rows
 */
function table(headings, rows) {
  const body = element("tbody");
  const head = element("thead", element("tr", ...headings.map((text) => element("th", text))));
  const more = paged(body, rows, (row) => element("tr", ...row.map((text) => element("td", text))));
  return element("div", element("table", head, body), more);
}

/**
 * Its content is drawn when it is first opened.
 * @param {string} name
 * @param {string} summary
 * @param {() => Child} draw
 */
function folded(name, summary, draw) {
  const made = element(name, element("summary", summary));
  made.addEventListener("toggle", () => made.append(draw()), { once: true });
  return made;
}

/** @param {string[]} pods */
function podList(pods) {
  if (pods.length === 1) return element("div", pods[0]);
  return folded("details", pods.length ? `${pods[0]} and ${pods.length - 1} more` : "no pods", () => {
    const list = element("div");
    return element("div", list, paged(list, pods, (pod) => element("div", pod)));
  });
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
function nodeCard(node, template) {
  const resources = Object.keys(node.requested).filter((name) => name !== "pods" && template?.allocatable[name]);
  const bars = resources.map((name) => {
    const share = amount(node.requested[name]) / amount(template?.allocatable[name]);
    const bar = Object.assign(document.createElement("progress"), { value: share || 0 });
    bar.title = `${node.requested[name]} of ${template?.allocatable[name]} ${name}`;
    return element("div.bar", name.replace(/.*[/-]/, ""), bar, `${Math.round(100 * share)}%`);
  });
  const reserved = (node.reservedFor ?? []).map((name) => element("div", `Room for ${name}`));
  return element("div.node", element("div.dim", node.zone ?? ""), ...bars, ...reserved, podList(node.pods));
}

/** @param {Rejection[]} rejections */
function refusalGrid(rejections) {
  // With many groups, the columns are those that come nearest for some pod.
  const ranked = rejections.flatMap((it) => it.nodeGroups.map((group, rank) => ({ name: group.nodeGroup, rank })));
  const names = [...new Set(ranked.sort((a, b) => a.rank - b.rank).map((it) => it.name))];
  const columns = names.slice(0, GRID_COLUMNS).sort();
  /** @param {Reason} it */
  const reason = (it) => element("p", element("div.code", it.code), it.message, element("div.hint", it.hint));
  const body = element("tbody");
  const more = paged(body, rejections, (rejection) => {
    const cells = columns.map((name) => {
      const index = rejection.nodeGroups.findIndex((group) => group.nodeGroup === name);
      return element(index === 0 ? "td.nearest" : "td", ...(rejection.nodeGroups[index]?.reasons.map(reason) ?? ["Not among the nearest"]));
    });
    const isOffGrid = !columns.includes(rejection.nodeGroups[0]?.nodeGroup);
    return element("tr", element("th", podList(rejection.pods), isOffGrid ? element("p.dim", rejection.message) : ""), ...cells);
  });
  const head = element("thead", element("tr", ...["Pods", ...columns].map((name) => element("th", name))));
  return [element("p.dim", "The shaded cell is each row's nearest miss."), element("div.scroll", element("table.grid", head, body)), more];
}

/** @param {Group} group */
function groupDetails({ name, minSize, maxSize, targetSize, backoff, template }) {
  const summary = `${name}: size ${targetSize} of ${minSize} to ${maxSize}${backoff ? `, in backoff (${backoff.code})` : ""}`;
  return folded("details.group", summary, () => {
    if (!template) return element("p", "Nothing tells what its next node would be.");
    const parts = /** @type {const} */ (["allocatable", "labels", "volumeLimits"]);
    const rows = parts.flatMap((part) => Object.entries(template[part]).map(([key, value]) => [`${part}.${key}`, String(value)]));
    const taints = template.taints.map((it) => `${it.key}${it.value ? `=${it.value}` : ""}:${it.effect}`);
    rows.push(["taints", taints.join(", ") || "none"], ["hourlyCost", String(template.hourlyCost)]);
    rows.push(["zones", template.zones.join(", ")], ["daemons", template.daemons.join(", ")]);
    const { price } = template;
    /** @type {Strings} */
    const sources = { ...template.sources };
    for (const { driver, count, source } of template.devices ?? []) {
      rows.push([`devices.${driver}`, String(count)]);
      sources[`devices.${driver}`] = source;
    }
    if (price) sources.hourlyCost = `${price.isEstimate ? "estimated from " : ""}${price.source}${price.asOf ? `, as of ${price.asOf}` : ""}`;
    return table(["Field", "Value", "Source"], rows.filter(([, value]) => value).map(([key, value]) => [key, value, sources[key] ?? ""]));
  });
}

/**
 * @param {Plan} plan
 * @param {(pod: string) => boolean} matches
 */
function scaleUps(plan, matches) {
  return plan.scaleUps.flatMap(({ nodeGroup, from, to, nodes }) => {
    const template = plan.nodeGroups.find((group) => group.name === nodeGroup)?.template;
    const wanted = nodes.filter((node) => matches("") || node.pods.some(matches));
    const cards = element("div.nodes");
    const cost = `${template?.price?.isEstimate ? "about " : ""}${((template?.hourlyCost ?? 0) * nodes.length).toFixed(2)}`;
    const more = paged(cards, wanted, (node) => nodeCard(node, template));
    return wanted.length ? [element("h3", `${nodeGroup}: ${from} → ${to}, for ${cost} an hour`), cards, more] : [];
  });
}

/** @param {Consolidation | undefined} consolidation */
function savings(consolidation) {
  if (!consolidation?.savings.length && !consolidation?.blocked.length) return [];
  const { hourlySaving, isEstimate, blocked, notJudged } = consolidation;
  const rows = consolidation.savings.map(({ replacement, message }) => [message, (replacement.hourlySaving ?? 0).toFixed(2), String(replacement.evictions ?? 0)]);
  const total = rows.length ? `It could save ${isEstimate ? "about " : ""}${hourlySaving.toFixed(2)} an hour.` : "No saving was found.";
  const staying = blocked.map((it) => [it.node, it.code, it.message]);
  return [
    element("p", total, notJudged ? ` Nodes not judged: ${notJudged}.` : ""),
    rows.length ? table(["Change", "Saving an hour", "Evictions"], rows) : "",
    staying.length ? folded("details", `Nodes that stay: ${staying.length}`, () => table(["Node", "Code", "Why"], staying)) : "",
  ];
}

function draw() {
  if (!shown) return;
  const [plan, { summary, scaleDown }, wanted] = [shown, shown, byId("filter").value.trim()];
  /** @param {string} pod */
  const matches = (pod) => pod.includes(wanted);
  /** @type {(title: string, items: unknown[], content: () => Child[]) => Child[]} */
  const section = (title, items, content) => (items.length ? [element("h2", title), ...content()] : []);
  const figures = [
    [summary.pendingPods, "pending pods"],
    [summary.rejectedPods, "refused"],
    [summary.addedNodes, "new nodes"],
    [summary.addedHourlyCost.toFixed(2), "added cost an hour"],
  ];
  const refused = plan.rejections.map((it) => ({ ...it, pods: it.pods.filter(matches) })).filter((it) => it.pods.length);
  const added = scaleUps(plan, matches);
  const others = [
    ...plan.fitsExisting.map((it) => [it.pod, `fits node ${it.node}`]),
    ...plan.fitsUpcoming.map((it) => [it.pod, it.node ? `will fit ${it.node}` : `fits a node on its way in ${it.nodeGroup}`]),
    ...plan.ignored.map((it) => [it.pod, `ignored: ${it.code}`]),
  ].filter(([pod]) => matches(pod));
  const reserved = (plan.reservations ?? [])
    .filter((it) => matches(it.name))
    .map((it) => [`${it.kind} ${it.name}`, it.code, it.message, it.nodeGroups?.[0]?.reasons[0]?.hint ?? ""]);
  const saved = savings(plan.consolidation);
  const members = [
    ...scaleDown.removals.map((it) => [it.node, it.nodeGroup, "is removed now"]),
    ...scaleDown.kept.map((it) => [it.node, it.nodeGroup, `stays: ${it.message}`]),
  ];
  byId("plan").replaceChildren(
    element("div.figures", ...figures.map(([value, label]) => element("div", element("b", String(value)), String(label)))),
    ...section("Refused pods", refused, () => refusalGrid(refused)),
    ...section("Requests and headroom", reserved, () => [table(["Object", "Code", "State", "Hint"], reserved)]),
    ...section("New nodes", added, () => added),
    ...section("Other pending pods", others, () => [table(["Pod", "Outcome"], others)]),
    ...section("Warnings", plan.warnings, () => plan.warnings.map((it) => element("p.warning", element("span.code", it.code), ` ${it.message}`))),
    ...section("Consolidation", saved, () => saved),
    ...section("Groups and their templates", plan.nodeGroups, () => plan.nodeGroups.map(groupDetails)),
    ...section("Scale-down", members, () => [table(["Node", "Group", "Verdict"], members)]),
  );
}

/** @param {() => Promise<Plan>} load */
async function show(load) {
  const notice = Object.assign(byId("notice"), { textContent: "Loading…", className: "" });
  try {
    shown = await load();
    draw();
    notice.textContent = "";
  } catch (error) {
    shown = undefined;
    byId("plan").replaceChildren();
    Object.assign(notice, { textContent: error instanceof Error ? error.message : String(error), className: "error" });
  }
  byId("filter").hidden = !shown;
}

/**
 * @param {string} path
 * @param {BodyInit} [body]
 */
async function request(path, body) {
  const headers = new Headers(byId("token").value ? { authorization: `Bearer ${byId("token").value}` } : {});
  const response = await fetch(path, { method: body === undefined ? "GET" : "POST", headers, body });
  const answer = await response.json();
  if (response.status === 401) byId("token").hidden = false;
  if (!response.ok) throw new Error(`${answer.detail}${answer.pointer ? ` (at ${answer.pointer})` : ""}`);
  return answer;
}

/** @param {File | undefined} file */
function open(file) {
  if (!file) return;
  show(async () => {
    if (/^\s*\{\s*"scaleUps"/.test(await file.slice(0, 100).text())) return JSON.parse(await file.text());
    if (settings.history || /\.ya?ml$/.test(file.name)) throw new Error("Drop the output of: scaleplan plan -o json FILE");
    return request("v1/plan", file);
  });
}

async function showHistory() {
  /** @type {{state: string, plans: {id: string, at: string, about: string}[]}} */
  const { state, plans } = await request("plans");
  const entries = plans.flatMap(({ id, at, about }) => [
    button(`${at.slice(11, 19)} ${about}`, () => show(() => request(`plans/${id}/plan`))),
    Object.assign(element("a", "snapshot"), { href: `plans/${id}/snapshot`, download: `snapshot-${id}.json` }),
  ]);
  byId("sources").replaceChildren(...entries);
  if (plans.length) await show(() => request(`plans/${plans[0].id}/plan`));
  byId("notice").textContent = state;
}

byId("filter").oninput = draw;
byId("file").onchange = () => {
  open(byId("file").files?.[0]);
  // Otherwise choosing the same file again, once it is edited, would do nothing.
  byId("file").value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  open(event.dataTransfer?.files[0]);
};
for (const [name, snapshot] of Object.entries(settings.examples)) {
  byId("sources").append(button(name, () => show(() => request("v1/plan", JSON.stringify(snapshot)))));
}
if (settings.history) showHistory();
