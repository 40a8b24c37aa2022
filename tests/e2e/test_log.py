"""What someone on call reads in the actuator's log."""

import json
import re
import time

from aws import RESIZE
from conftest import QUICK_REMOVAL
from support import session, until


def lines(world, pattern=""):
    entries = [json.loads(line) for line in world.log.read_text().splitlines(keepends=True) if line.endswith("\n")]
    return [entry for entry in entries if re.search(pattern, entry["message"])]


def only_line(world, pattern):
    until(lambda: lines(world, pattern))
    (line,) = lines(world, pattern)
    return line


def test_each_decision_is_one_line_with_what_why_and_for_whom(world):
    world.cloud.add_group("general", cost=0.5)
    world.cluster.deploy("web", 2, "3")
    until(lambda: world.cluster.kubectl("get", "pods", "-o", "json").count('"Unschedulable"') == 2)
    world.start(QUICK_REMOVAL)
    resize = only_line(world, "^resized")
    whom = "2 pods (Deployment default/web)"
    assert resize["message"] == f"resized group general from 0 to 2 for {whom}, which adds 1.000 an hour"
    plan = session().get(f"http://{world.debug}/plans/{resize['plan']}/plan").json()
    assert plan["scaleUps"][0]["to"] == 2
    assert [line for line in lines(world) if line["level"] != "INFO"] == []

    world.await_running(2)
    world.cluster.deploy("huge", 1, "64")
    refusal = only_line(world, "^no node for")
    assert (refusal["code"], refusal["group"]) == ("InsufficientResource", "general")
    assert refusal["message"].startswith('no node for 1 pod (Deployment default/huge): needs 64 cpu; group "general"')
    world.await_plans(3)
    assert lines(world, "^no node for") == [refusal]

    world.cluster.kubectl("scale", "deployment/web", "--replicas=1")
    why = r"0% of its CPU is requested, and it has been unneeded for \d+ s"
    only_line(world, rf"^removing node \S+ of group general to save 0.500 an hour: {why}; it evicts 0 pods$")
    only_line(world, r"^removed node \S+ of group general")


def test_a_failed_launch_gives_its_retry_time_and_is_no_scale_down(world):
    world.cloud.add_group("spot", dry=True)
    world.cluster.deploy("web", 1, "3")
    world.start()
    only_line(world, r"^Scale-up failed for group spot: OutOfCapacity: .* not tried again before \d{4}-\S+Z$")
    only_line(world, r"^cancelled the launch of 1 node in group spot, which failed \(OutOfCapacity\); .* no node is")
    assert len(lines(world, "^resized")) == 1


def test_a_resize_that_shows_before_its_answer_comes_is_not_said_to_be_sent_again(world):
    def slow(_, answer):
        response = answer()
        time.sleep(6)
        return response

    world.cloud.add_group("general")
    world.cloud.faults[RESIZE] = slow
    world.cluster.deploy("web", 1, "3")
    world.start()
    only_line(world, "^resized")
    time.sleep(7)
    assert (world.cloud.calls(RESIZE), lines(world, "again")) == (1, [])
