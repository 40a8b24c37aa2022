"""The page in headless Chromium. Set SCREENSHOTS to a folder to keep pictures."""

import json
import os
import shutil

import pytest
from conftest import serve
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)></script><b>"


@pytest.fixture
def page(request):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-quic", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        made, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
        expect.set_options(timeout=60_000)
        made.on("pageerror", faults.append)
        made.on("dialog", faults.append)
        made.on("request", lambda it: it.url.startswith("http://127.0.0.1:") or faults.append(it.url))
        yield made
        if folder := os.environ.get("SCREENSHOTS"):
            made.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
        assert not faults


@pytest.fixture
def service(page, stack, tmp_path):
    page.goto(f"http://{serve(stack, tmp_path)}/")
    return page


def give(page, snapshot):
    page.set_input_files(
        "#file", {"name": "a.json", "mimeType": "application/json", "buffer": json.dumps(snapshot).encode()}
    )


def pod(name, cpu, **spec):
    return {"metadata": {"name": name}, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]} | spec}


def group(name, **template):
    return {"name": name, "maxSize": 9000, "template": {"allocatable": {"cpu": 4, "memory": "16Gi"}} | template}


def test_an_example_shows_causes_nodes_and_sources(service):
    service.get_by_role("button", name="Three stuck pods").click()
    expect(service.locator("td.nearest", has_text="ephemeral-storage")).to_contain_text(
        'Did you mean its "ephemeral-storge"?'
    )
    expect(service.locator(".node").first).to_contain_text("100%")
    service.get_by_text("fast: size 1").click()
    expect(service.get_by_role("row", name="allocatable.cpu")).to_contain_text("seen on node fast-1")


def test_a_saving_is_shown_with_what_blocks_the_rest(service):
    room = {"cpu": 4, "memory": "16Gi", "pods": 30}
    nodes = [{"metadata": {"name": name, "labels": {"pool": "dear"}}, "status": {"allocatable": room}} for name in "ab"]
    pods = [pod("web", 3, nodeName="a"), pod("bare", 3, nodeName="b")]
    pods[0]["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web", "controller": True}]
    groups = [group("dear") | {"hourlyCost": 3, "selector": {"pool": "dear"}}, group("cheap") | {"hourlyCost": 1}]
    give(service, {"nodeGroups": groups, "nodes": nodes, "pods": pods})
    expect(service.get_by_role("row", name="replace a by 1 node of group cheap")).to_contain_text("2.00")
    service.get_by_text("Nodes that stay: 1").click()
    expect(service.get_by_role("row", name="BlockedByPod")).to_contain_text("default/bare")


def test_markup_stays_text(service):
    give(
        service,
        {
            "nodeGroups": [group(MARKUP, labels={MARKUP: MARKUP})],
            "pods": [pod(MARKUP, 1), pod("p", 1, nodeSelector={"a": MARKUP})],
        },
    )
    service.locator("details.group summary").click()
    expect(service.locator("details.group tr", has_text="labels.")).to_contain_text(MARKUP)
    expect(service.locator("td.nearest")).to_contain_text(MARKUP)
    assert service.locator("img").count() == 0
    give(service, {MARKUP: 1})
    expect(service.locator(".error")).to_contain_text(MARKUP)


def test_thousands_of_pods_are_paged_and_can_be_found(service):
    pods = [pod("web", 1) | {"replicas": 8000}, *(pod(f"huge-{index}", 5 + index) for index in range(1000))]
    give(service, {"nodeGroups": [group(f"g{index}") for index in range(20)], "pods": pods})
    expect(service.locator(".figures")).to_contain_text("9000")
    assert service.locator("*").count() < 10_000
    service.get_by_label("Find a pod").fill("huge-777")
    expect(service.locator(".grid tbody tr")).to_have_count(1)
    expect(service.locator("td.nearest")).to_contain_text("needs 782 cpu")


def test_the_actuator_shows_the_plan_behind_a_write(world, page):
    world.cloud.add_group("general")
    world.cluster.deploy("web", 2, "3")
    world.start()
    world.await_running(2)
    page.goto(f"http://{world.debug}/")
    page.get_by_role("button", name="general +").last.click()
    expect(page.locator(".node").first).to_contain_text("default/web-")
