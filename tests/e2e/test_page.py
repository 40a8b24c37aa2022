"""The page in headless Chromium, on a desk's and a phone's screen, as the service and the actuator serve it.

Set SCREENSHOTS to a folder to keep pictures.
"""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from conftest import World, serve
from playwright.sync_api import expect, sync_playwright
from support import BINARIES, ROOT, session

MARKUP = "<img src=x onerror=alert(1)></script><b>"
NOW = "2026-01-05T10:00:00Z"
EXAMPLES = {name: (ROOT / "examples" / name).read_text() for name in ("groups.yaml", "app.yaml")}
ONLY_THE_SERVICE = pytest.mark.parametrize("host", ["service"], indirect=True)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-quic", "--disable-component-update"]
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="module")
def actuator(tmp_path_factory):
    """One that has added two nodes."""
    with ExitStack() as stack:
        world = World(stack, tmp_path_factory.mktemp("actuator"), "aws")
        world.planner.url = world.planner.upstream
        world.cloud.add_group("general")
        world.cluster.deploy("web", 2, "3")
        world.start()
        world.await_running(2)
        yield f"http://{world.debug}/"


@pytest.fixture(params=["service", "actuator"])
def host(request, stack, tmp_path):
    return request.getfixturevalue("actuator") if request.param == "actuator" else f"http://{serve(stack, tmp_path)}/"


@pytest.fixture(params=[(1280, 800), (390, 664)], ids=["desk", "phone"])
def tab(request, browser):
    width, height = request.param
    made = browser.new_page(viewport={"width": width, "height": height})
    faults = []
    made.on("pageerror", faults.append)
    made.on("dialog", faults.append)
    made.on("request", lambda it: it.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(it.url))
    yield made
    if folder := os.environ.get("SCREENSHOTS"):
        made.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    overflow = made.evaluate("document.documentElement.scrollWidth - innerWidth")
    made.close()
    assert not faults and overflow <= 0


@pytest.fixture
def page(tab, host):
    tab.goto(host)
    return tab


def choose(page, files):
    """Each content is bytes, text, or what JSON makes text of."""

    def encoded(content):
        text = content if isinstance(content, bytes | str) else json.dumps(content)
        return text if isinstance(text, bytes) else text.encode()

    uploads = [{"name": name, "mimeType": "text/plain", "buffer": encoded(it)} for name, it in files.items()]
    page.set_input_files("#file", uploads)


def show(page, snapshot, name="a.json"):
    choose(page, {name: snapshot})
    expect(page.get_by_role("status")).to_have_text(f"Showing {name}")


def drop(page, files):
    script = """files => {
        const dataTransfer = new DataTransfer();
        Object.entries(files).forEach(([name, text]) => dataTransfer.items.add(new File([text], name)));
        document.dispatchEvent(new DragEvent("drop", {dataTransfer}));
    }"""
    page.evaluate(script, files)


def search(page, text):
    page.get_by_label("Find a pod").fill(text)


def on_first_screen(locator):
    expect(locator).to_be_in_viewport(ratio=1)


def pod(name, cpu, **spec):
    owner = {"kind": "ReplicaSet", "name": "web", "controller": True}
    containers = [{"resources": {"requests": {"cpu": cpu}}}]
    return {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": {"containers": containers} | spec}


def group(name, **template):
    return {"name": name, "maxSize": 9000, "template": {"allocatable": {"cpu": 4, "memory": "16Gi"}} | template}


def node(name, pool):
    allocatable = {"cpu": 4, "memory": "16Gi", "pods": 30}
    return {"metadata": {"name": name, "labels": {"pool": pool}}, "status": {"allocatable": allocatable}}


def printed_plan(snapshot):
    command = [BINARIES / "scaleplan", "plan", "-", "-o", "json"]
    return json.loads(subprocess.run(command, input=json.dumps(snapshot), text=True, capture_output=True).stdout)


def test_a_refusal_leads_with_the_nearest_group(page):
    groups = [group(f"general-{index}") for index in range(26)] + [group("search", labels={"pool": "search"})]
    groups[-1]["maxSize"] = 0
    show(page, {"nodeGroups": groups, "pods": [pod("indexer", 1, nodeSelector={"pool": "search"})]})
    search(page, "indexer")
    on_first_screen(page.get_by_text('Raise the maximum size of group "search".'))
    expect(page.locator(".hint")).to_have_count(1)
    page.get_by_text("Also refused by 26 other groups").click()
    expect(page.locator(".hint").nth(1)).to_contain_text("node selector")


def test_a_placed_pod_comes_first_with_its_group_and_node(page):
    pods = [pod("aaa-web-1", 1), pod("web", 1) | {"replicas": 200}, pod("web-1-huge", 9)]
    show(page, {"nodeGroups": [group("general") | {"zones": ["zone-a"]}], "pods": pods})
    for name in ("default/web-1", "web-1", "pod/web-1"):
        search(page, name)
        first = page.locator(".results > *").first
        expect(first.locator("> div").first).to_have_text("default/web-1")
        on_first_screen(first.get_by_text("Goes to group general, on new node"))
        expect(first).to_contain_text("of 51, in zone-a")


def test_a_search_ignores_case_says_when_nothing_matches_and_is_cleared(page):
    snapshot = {"nodeGroups": [group("general")], "pods": [pod("web", 1)]}
    show(page, snapshot)
    search(page, " WEB ")
    expect(page.locator(".results")).to_contain_text("default/web")
    search(page, "cache")
    on_first_screen(page.get_by_text('Nothing in this plan matches "cache"'))
    show(page, snapshot, "b.json")
    expect(page.get_by_label("Find a pod")).to_have_value("")
    expect(page.locator(".figures")).to_contain_text("1new nodes")


def test_nodes_that_can_go_are_at_the_top_and_the_others_have_codes(page):
    nodes = [node(f"node-{index}", "general") for index in range(100)]
    pods = [pod(f"web-{index}", 3, nodeName=f"node-{index}") for index in range(62, 100)]
    groups = [group("general") | {"selector": {"pool": "general"}, "hourlyCost": 0.5}]
    timers = {f"node-{index}": "2026-01-05T09:00:00Z" for index in range(4)}
    show(page, {"now": NOW, "nodeGroups": groups, "nodes": nodes, "pods": pods, "unneededSince": timers})
    expect(page.locator(".headline")).to_have_text(
        "62 nodes can go, saving 31.00 an hour: 4 now, 58 from 2026-01-05 10:10 UTC."
    )
    on_first_screen(page.locator(".headline"))
    on_first_screen(page.get_by_role("row", name="general 100 → 38 -31.00"))
    expect(page.get_by_text("NotUnderutilized: 38 nodes")).to_be_visible()
    search(page, "node-70")
    on_first_screen(page.get_by_text("stays. NotUnderutilized: 75% of its CPU is requested"))
    search(page, "node-3")
    on_first_screen(page.get_by_text("can go now"))


@pytest.mark.parametrize("is_broken", [False, True])
def test_the_last_file_is_kept_and_named(page, is_broken):
    # The first file's answer is held back until the second's is shown.
    page.evaluate("""() => {
        const fetch = window.fetch;
        window.fetch = async (path, options) => {
            if (options.body?.get("file").name !== "large.json") return fetch(path, options);
            const response = await fetch(path, {...options, signal: undefined});
            const answer = await response.json();
            await new Promise((resolve) => (window.release = resolve));
            return {ok: true, json: async () => answer};
        };
    }""")
    choose(page, {"large.json": {"nodeGroups": [group("large")], "pods": [pod("web", 1) | {"replicas": 999}]}})
    page.locator("body").evaluate("async () => { while (!window.release) await new Promise(requestAnimationFrame) }")
    choose(page, {"small.json": '{"pods": [' if is_broken else {"nodeGroups": [group("small")]}})
    status = page.get_by_role("status")
    expect(status).to_contain_text("small.json is neither JSON nor YAML" if is_broken else "Showing small.json")
    page.evaluate("async () => { release(); await new Promise((resolve) => setTimeout(resolve)) }")
    assert "small.json" in status.inner_text() and "large" not in page.locator("body").inner_text()


def test_a_wrong_token_is_called_wrong_and_enter_tries_again(tab, stack, tmp_path):
    (tmp_path / "token").write_text("sesame")
    tab.goto(f"http://{serve(stack, tmp_path, '--token-file', tmp_path / 'token')}/")
    # The service answers before it has read so large a file.
    choose(tab, {"a.json": json.dumps({"nodeGroups": [group("general")]}) + " " * 30_000_000})
    expect(tab.get_by_role("status")).to_have_text("The service needs a token to plan for a.json.")
    wrong = "That token is wrong. Enter another."
    for token, answer in [("barley", wrong), ("芝麻", wrong), ("sesame ", "Showing a.json")]:
        tab.get_by_label("Bearer token").fill(token)
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("status")).to_have_text(answer)


def test_a_file_that_cannot_be_planned_is_named_with_the_cause(page):
    cases = [
        ("empty.json", b"", "empty.json is empty"),
        ("page.png", (ROOT / "docs/page.png").read_bytes(), "page.png is neither JSON nor YAML"),
        ("pods.txt", "NAME   READY   STATUS\nweb    0/1     Pending\n", "as kubectl prints them with -o yaml"),
        ("typo.yaml", "nodeGroups:\n- name: a\n  maxsize: 1", "typo.yaml:3: at /nodeGroups/0/maxsize: unknown field"),
        ("half.json", {"scaleUps": []}, "half.json: this is not a whole plan"),
    ]
    for name, content, words in cases:
        choose(page, {name: content})
        expect(page.get_by_role("status")).to_contain_text(words)
        expect(page.get_by_role("status")).to_contain_text(name)
        expect(page.locator("#plan")).to_be_empty()


def test_kubectl_s_output_and_a_saved_plan_open(page):
    show(page, {"apiVersion": "v1", "items": [pod("web", 1) | {"kind": "Pod"}], "kind": "List"}, "pods.json")
    expect(page.locator(".refused")).to_contain_text("There is no node group")
    snapshot = {"nodeGroups": [group("a"), group("b") | {"priority": -1}], "pods": [pod("web", 1)]}
    text = json.dumps(printed_plan(snapshot | {"explain": ["default/web"]}), sort_keys=True)
    for encoding in ("utf-8", "utf-16"):
        show(page, text.encode(encoding), f"{encoding}.json")
        expect(page.locator("section", has_text="Explanations")).to_contain_text("b (LowerPriority)")


def test_dropped_files_are_planned_as_on_the_command_line(page):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 6}
    scaler = {"kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec}
    web = {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": pod("", 1)["spec"]}}}
    drop(page, {"groups.yaml": EXAMPLES["groups.yaml"], "web.json": json.dumps([web, scaler])})
    expect(page.get_by_role("status")).to_have_text("Showing groups.yaml, web.json")
    expect(page.locator(".figures")).to_contain_text("2pending pods")
    page.get_by_label("Autoscalers at their maximum").check()
    expect(page.locator(".figures")).to_contain_text("6pending pods")


def test_the_summary_by_group_is_on_the_first_screen_and_no_word_is_broken(page):
    drop(page, EXAMPLES)
    expect(page.locator(".figures")).to_contain_text("about 3.21more an hour, estimated")
    for row in ("general 3 → 6 about +1.15", "gpu 0 → 2 about +1.05", "memory 0 → 2 about +1.01"):
        on_first_screen(page.get_by_role("row", name=row))
    page.get_by_text("general: size 3").click()
    expect(page.locator("tr", has_text="allocatable.cpu")).to_contain_text("estimated from the instance type")
    broken_words = page.evaluate("""() => {
        const broken = [];
        const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            for (const word of texts.currentNode.data.matchAll(/[A-Za-z0-9%]+/g)) {
                const range = new Range();
                range.setStart(texts.currentNode, word.index);
                range.setEnd(texts.currentNode, word.index + word[0].length);
                if (range.getClientRects().length > 1) broken.push(word[0]);
            }
        }
        return broken;
    }""")
    assert broken_words == []


def test_the_link_leads_to_the_api_docs(page):
    page.get_by_role("link", name="API docs").click()
    expect(page.get_by_text("Plan a cluster")).to_be_visible()
    page.go_back()


@ONLY_THE_SERVICE
def test_an_example_shows_causes_nodes_and_sources(page):
    page.get_by_role("button", name="Three stuck pods").click()
    expect(page.locator(".nearest", has_text="ephemeral-storage")).to_contain_text('"ephemeral-storge"?')
    expect(page.locator(".node").first).to_contain_text("100%")
    page.get_by_text("fast: size 1").click()
    expect(page.locator("tr", has_text="allocatable.cpu")).to_contain_text("seen on node fast-1")


@ONLY_THE_SERVICE
def test_outdated_nodes_are_counted_and_their_replacement_is_shown(page):
    old = group("old") | {"instances": [{"nodeName": "a", "outdated": True}]}
    cluster = {"nodeGroups": [old], "nodes": [node("a", "old")], "pods": [pod("web", 3, nodeName="a")]}
    show(page, cluster | {"options": {"replaceOutdated": True}})
    on_first_screen(page.get_by_text("1 outdated node,"))
    expect(page.locator("tr", has_text="replace a by 1 node of group old")).to_contain_text("Outdated")


@ONLY_THE_SERVICE
def test_a_saving_is_shown_with_what_blocks_the_rest(page):
    pods = [pod("web", 3, nodeName="a"), pod("bare", 3, nodeName="b")]
    del pods[1]["metadata"]["ownerReferences"]
    groups = [group("dear") | {"hourlyCost": 3, "selector": {"pool": "dear"}}, group("cheap") | {"hourlyCost": 1}]
    show(page, {"nodeGroups": groups, "nodes": [node(name, "dear") for name in "ab"], "pods": pods})
    on_first_screen(page.get_by_text("Consolidation could save 2.00 an hour."))
    expect(page.locator("tr", has_text="replace a by 1 node of group cheap")).to_contain_text("2.00")
    expect(page.get_by_text("BlockedByPod: 1 node")).to_contain_text("default/bare")


@ONLY_THE_SERVICE
def test_markup_stays_text(page):
    pods = [pod(MARKUP, 1), pod("p", 1, nodeSelector={"a": MARKUP})]
    show(page, {"nodeGroups": [group(MARKUP, labels={MARKUP: MARKUP})], "pods": pods}, MARKUP)
    page.locator("details.group summary").click()
    expect(page.locator("details.group tr", has_text="labels.")).to_contain_text(MARKUP)
    expect(page.locator(".nearest")).to_contain_text(MARKUP)
    search(page, MARKUP)
    expect(page.locator(".results")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    choose(page, {"b.json": {MARKUP: 1}})
    expect(page.locator(".error")).to_contain_text(MARKUP)


@ONLY_THE_SERVICE
def test_thousands_of_pods_are_paged_and_can_be_found(page):
    pods = [pod("web", 1) | {"replicas": 8000}, *(pod(f"huge-{index}", 5 + index) for index in range(1000))]
    show(page, {"nodeGroups": [group(f"g{index}") for index in range(20)], "pods": pods})
    expect(page.locator(".figures")).to_contain_text("9000")
    assert page.locator("*").count() < 10_000
    search(page, "huge-777")
    expect(page.locator(".nearest")).to_contain_text("needs 782 cpu")


def test_the_actuator_shows_the_plan_behind_a_write(tab, actuator):
    tab.goto(actuator)
    choice = tab.get_by_label("Plans behind recent changes")
    choice.select_option("1")
    expect(tab.get_by_role("status")).to_contain_text("plan 1 general +")
    expect(tab.locator(".node").first).to_contain_text("default/web-")
    expect(tab.get_by_label("Bearer token")).to_be_hidden()


def test_another_site_cannot_make_the_actuator_plan_files(actuator):
    assert session().post(f"{actuator}page/plan", files={"file": "{}"}).status_code == 403


@ONLY_THE_SERVICE
def test_an_unknown_price_and_a_skipped_object_show_at_the_top(page):
    groups = {"nodeGroups": [{"name": "typo", "minSize": 1, "maxSize": 1, "instanceType": "m5.lareg"}]}
    groups["nodeGroups"][0]["selector"] = {"pool": "typo"}
    drop(page, {"groups.json": json.dumps(groups), "app.yaml": "kind: Rollout\nmetadata: {name: web}"})
    on_first_screen(page.get_by_role("row", name="typo 0 → 1 unknown"))
    on_first_screen(page.get_by_role("link", name="SkippedObject"))
