import json
import threading
from datetime import UTC, datetime, timedelta

from aws import REFRESHES, RESIZE, TAG, TERMINATE, error, result
from conftest import QUICK_REMOVAL
from support import free_port, session, until

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
SPOT_WARNING = "EC2 Spot Instance Interruption Warning"


def test_the_snapshot_describes_every_kind_of_group_and_explains_a_pod(world):
    cloud, ours = world.cloud, world.cloud.ours()

    def mixed(name, overrides, **more):
        template = {"LaunchTemplateSpecification": cloud.launch_template(name), "Overrides": overrides}
        cloud.create(name, ours, MixedInstancesPolicy={"LaunchTemplate": template} | more)

    cloud.create("stranger", {f"{TAG}enabled": "true"}, LaunchTemplate=cloud.launch_template("stranger"))
    cloud.create(
        "gpu",
        ours | {f"{TAG}node-template/taint/gpu": "NoSchedule"},
        LaunchTemplate=cloud.launch_template("gpu", "g5.xlarge"),
    )
    cloud.create("neuron", ours, LaunchTemplate=cloud.launch_template("neuron", "inf2.xlarge"))
    cloud.autoscaling.create_launch_configuration(
        LaunchConfigurationName="old", ImageId="ami-1e749f67", InstanceType="m6g.large"
    )
    cloud.create("arm", ours, LaunchConfigurationName="old", AvailabilityZones=["us-east-1a", "us-east-1b"])
    mixed(
        "mix",
        [{"InstanceType": "r5.xlarge"}, {"InstanceType": "c5.2xlarge"}],
        InstancesDistribution={"OnDemandPercentageAboveBaseCapacity": 0},
    )
    mixed("weighted", [{"InstanceType": "m5.xlarge", "WeightedCapacity": "4"}])
    for number in range(101):
        cloud.create(f"page-{number}", ours, LaunchConfigurationName="old")
    secret = [{"name": "main", "image": "app", "env": [{"name": "KEY", "value": "hunter2"}]}]
    world.cluster.deploy("web", 1, "1", containers=secret, nodeSelector={"disk": "ssd"})
    until(lambda: "Unschedulable" in world.cluster.kubectl("get", "pods", "-o", "json"))

    world.install()
    printed = world.run("scaleplan", "snapshot", *world.arguments)
    groups = {group["name"]: group for group in json.loads(printed.stdout)["nodeGroups"]}
    room = {name: group["template"]["allocatable"] for name, group in groups.items()}
    assert len(groups) == 106 and "hunter2" not in printed.stdout
    assert (room["gpu"]["nvidia.com/gpu"], room["gpu"]["ephemeral-storage"], groups["gpu"]["hourlyCost"]) == (
        "1",
        "89292Mi",
        1.006,
    )
    assert "taints" not in groups["gpu"]["template"] and "node-template/taint/gpu" in groups["gpu"]["warnings"][0]
    assert (room["neuron"]["aws.amazon.com/neuron"], room["neuron"]["aws.amazon.com/neuroncore"]) == ("1", "2")
    assert (groups["arm"]["template"]["labels"]["kubernetes.io/arch"], groups["arm"]["scaleDown"]) == (
        "arm64",
        {"rebalancesZones": True},
    )
    assert (room["mix"]["cpu"], room["mix"]["memory"], round(groups["mix"]["hourlyCost"], 4)) == (
        "3920m",
        "14162Mi",
        0.1184,
    )
    assert "weighted" in groups["weighted"]["unusable"]
    # The built-in table agrees with EC2's own answers.
    for name, instance_type in {"gpu": "g5.xlarge", "neuron": "inf2.xlarge", "arm": "m6g.large"}.items():
        by_type = json.dumps({"nodeGroups": [{"name": name, "maxSize": 1, "instanceType": instance_type}]})
        report = json.loads(world.run("scaleplan", "plan", "-", "-o", "json", text=by_type).stdout)["nodeGroups"][0]
        any_disk = {"ephemeral-storage": None}
        assert report["template"]["allocatable"] | any_disk == room[name] | any_disk
        assert report["template"]["volumeLimits"] == groups[name]["template"]["volumeLimits"]
    planned = world.run("scaleplan", "plan", "-", text=printed.stdout)
    assert planned.returncode == 3 and f"add the tag {TAG}node-template/label/disk=ssd" in planned.stdout

    calls = cloud.calls("DescribeAutoScalingGroups")
    unfiltered = world.run("scaleplan", "snapshot", world.arguments[-1])
    assert "nodeGroups" not in json.loads(unfiltered.stdout) and cloud.calls("DescribeAutoScalingGroups") == calls


def test_check_names_what_is_missing_and_changes_nothing(world):
    world.cloud.add_group("general")
    world.install()
    assert world.run("scaleplan-actuator", "--check", *world.arguments).returncode == 0

    verdict = f"<EvalActionName>autoscaling:{RESIZE}</EvalActionName><EvalDecision>implicitDeny</EvalDecision>"
    simulated = result("SimulatePrincipalPolicy", f"<EvaluationResults><member>{verdict}</member></EvaluationResults>")
    world.cloud.faults["SimulatePrincipalPolicy"] = lambda *_: simulated
    world.cloud.faults["DescribeScalingActivities"] = lambda *_: error("AccessDenied", 403)
    world.cloud.faults["DescribeImages"] = lambda *_: error("UnauthorizedOperation", 403)
    world.cluster.kubectl("delete", "rolebinding", "scaleplan", "-n", "kube-system")
    checked = world.run("scaleplan-actuator", "--check", *world.arguments)
    missing = ["update leases", "autoscaling:DescribeScalingActivities", "ec2:DescribeImages", f"{RESIZE} on general"]
    assert checked.returncode == 1 and all(words in checked.stdout for words in ["general: size 0", *missing]), checked
    assert world.cloud.calls(RESIZE) + world.cloud.calls(TERMINATE) == 0


def test_a_dry_run_needs_no_right_to_write(world):
    world.cloud.add_group("general", size=1)
    world.start(QUICK_REMOVAL, dryRun=True)
    until(lambda: "would remove node" in world.log.read_text())
    world.cluster.deploy("web", 3, "3")
    until(lambda: "would resize group general from 1 to 3" in world.log.read_text())
    assert world.cloud.sizes() == {"general": 1} and "orbidden" not in world.log.read_text()


def test_it_recovers_from_outages_and_a_hanging_group_delays_no_other(world):
    world.cloud.add_group("hangs")
    world.cloud.add_group("works")
    released = threading.Event()
    world.stack.callback(released.set)
    world.cloud.faults[RESIZE] = lambda it, answer: (
        released.wait() and None if it["AutoScalingGroupName"] == "hangs" else answer()
    )
    world.cloud.faults["DescribeAutoScalingGroups"] = lambda *_: error("Throttling")
    forward, world.planner.intercept = world.planner.intercept, lambda *_: None
    world.cluster.deploy("web", 2, "3")
    world.install()
    # The proxy is a closed port: what NO_PROXY names must not go through it.
    world.launch({"HTTPS_PROXY": f"http://127.0.0.1:{free_port()}", "NO_PROXY": "127.0.0.1"})
    until(lambda: "Throttling" in world.log.read_text())
    del world.cloud.faults["DescribeAutoScalingGroups"]
    until(lambda: "cannot reach the planner" in world.log.read_text())
    assert world.cloud.calls(RESIZE) == 0
    world.planner.intercept = forward
    world.await_running(1)
    assert world.cloud.sizes() == {"hangs": 0, "works": 1}
    assert session().get(f"http://{world.address}/health-check").ok


def test_a_standby_names_the_leader_and_takes_over(world):
    world.cloud.add_group("cheap", cost=1)
    world.cloud.add_group("preferred", cost=2)
    world.start(
        {"expander": "priority", "v": 4, "logtostderr": True}, expanderPriorities={"10": [".*"], "50": ["pref"]}
    )
    first = world.actuator
    leader = until(lambda: world.cluster.call("GET", LEASE, allow=(404,)))["spec"]["holderIdentity"]
    world.launch()
    until(lambda: leader in session().get(f"http://{world.debug}/plans").json()["state"])
    first.terminate()
    assert first.wait(30) == 0
    world.cluster.deploy("web", 1, "3")
    world.await_sizes(cheap=0, preferred=1)
    until(
        lambda: (
            "cloudProviderTarget: 1"
            in world.cluster.call("GET", f"{CONFIG_MAPS}/cluster-autoscaler-status")["data"]["status"]
        )
    )

    replay = world.run(
        "scaleplan", "plan", "-", "-o", "json", text=session().get(f"http://{world.debug}/plans/1/snapshot").text
    )
    assert json.loads(replay.stdout) == session().get(f"http://{world.debug}/plans/1/plan").json()
    assert session().get(f"http://{world.debug}/plans", headers={"Host": "example.com"}).status_code == 403


def test_an_image_behind_an_alias_is_read_or_warned_of(world):
    def with_alias(request, answer):
        status, body = answer()
        if "ResolveAlias" not in request:
            return status, body.replace(b"ami-12c6146b", b"resolve:ssm:/images/node").replace(b"xvda", b"sda1")
        return (status, body) if may_resolve else error("UnauthorizedOperation", 403)

    def group():
        return json.loads(world.run("scaleplan", "snapshot", *world.arguments).stdout)["nodeGroups"][0]

    windows = b"<Response><imagesSet><item><platform>windows</platform></item></imagesSet></Response>"
    world.cloud.create("general", world.cloud.ours(), LaunchTemplate=world.cloud.launch_template("general"))
    world.cloud.faults |= {"DescribeLaunchTemplateVersions": with_alias, "DescribeImages": lambda *_: (200, windows)}
    world.install()
    may_resolve = True
    assert group()["template"]["labels"]["kubernetes.io/os"] == "windows"
    may_resolve = False
    assert any("ssm:GetParameters" in warning for warning in group()["warnings"])


def test_requirements_for_accelerators_give_a_group_its_gpus(world):
    wanted = b"""<InstanceRequirements><VCpuCount><Min>4</Min></VCpuCount><MemoryMiB><Min>16384</Min></MemoryMiB>
        <AcceleratorCount><Min>2</Min></AcceleratorCount><AcceleratorTypes><member>gpu</member></AcceleratorTypes>
        </InstanceRequirements>"""

    def with_requirements(_, answer):
        status, body = answer()
        return status, body.replace(b"<InstanceType>c5.large</InstanceType>", wanted)

    template = {"LaunchTemplateSpecification": world.cloud.launch_template("gpu")}
    policy = {"LaunchTemplate": template | {"Overrides": [{"InstanceType": "c5.large"}]}}
    world.cloud.create("gpu", world.cloud.ours(), MixedInstancesPolicy=policy)
    world.cloud.faults["DescribeAutoScalingGroups"] = with_requirements
    world.install()
    (group,) = json.loads(world.run("scaleplan", "snapshot", *world.arguments).stdout)["nodeGroups"]
    assert group["template"]["allocatable"]["nvidia.com/gpu"] == "2"


def test_a_spot_warning_on_the_queue_moves_the_pod_in_time_and_outlasts_a_restart(world):
    cloud, cluster = world.cloud, world.cluster
    queue = cloud.sqs.create_queue(QueueName="notices")["QueueUrl"]
    cloud.add_group("spot", size=1)
    cloud.add_group("other", cost=2)
    cluster.deploy("web", 1, "3")
    world.await_running(1)
    (old,) = cloud.machines()
    # With so long an interval, only the notice can start a plan.
    world.start(QUICK_REMOVAL | {"interruption-queue": "notices", "scan-interval": "10m"})
    until(lambda: world.planner.bodies and cloud.polls())

    def ends_at():
        groups = session().get(f"http://{world.debug}/plans/latest/snapshot").json().get("nodeGroups", [])
        return [it["endsAt"] for group in groups for it in group.get("instances", []) if "endsAt" in it]

    world.kubelets.registers = False
    now = datetime.now(UTC)
    cloud.sqs.send_message(QueueUrl=queue, MessageBody="not an event")
    cloud.announce(queue, SPOT_WARNING, "i-gone", now - timedelta(hours=1))
    cloud.announce(queue, SPOT_WARNING, old, now)
    until(lambda: len(cloud.machines()) == 2, 15)
    until(lambda: cloud.queue_length(queue) == 1)

    world.actuator.kill()
    world.start(QUICK_REMOVAL | {"interruption-queue": queue})
    until(lambda: ends_at() == [f"{now + timedelta(seconds=120):%Y-%m-%dT%H:%M:%SZ}"])
    assert [pod["spec"]["nodeName"] for pod in cluster.running_pods()] == [old]
    world.kubelets.registers = True
    (new,) = cloud.machines().keys() - {old}
    until(lambda: [pod["spec"]["nodeName"] for pod in cluster.running_pods()] == [new])
    assert datetime.now(UTC) < now + timedelta(seconds=120)
    until(lambda: cloud.machines().keys() == {new})


def test_a_missing_queue_stops_no_scaling_and_only_the_leader_asks_for_it(world):
    def lookups():
        return sum('"QueueName"' in body for body in world.cloud.proxy.bodies)

    flags = {"interruption-queue": "notices"}
    world.cloud.add_group("general")
    world.cluster.deploy("web", 1, "3")
    world.start(flags, dryRun=True)
    world.await_plans(2)
    assert lookups() == 0
    world.actuator.kill()

    world.start(flags)
    world.await_running(1)
    assert lookups() > 0 and world.log.read_text().count("sqs:GetQueueUrl") == 1
    assert world.run("scaleplan-actuator", "--check", *world.arguments).returncode == 1
    world.cloud.sqs.create_queue(QueueName="notices")
    assert world.run("scaleplan-actuator", "--check", *world.arguments).returncode == 0

    world.cloud.sqs.create_queue(QueueName="standby")
    world.start({"interruption-queue": "standby"})
    leader = world.cluster.call("GET", LEASE)["spec"]["holderIdentity"]
    until(lambda: leader in session().get(f"http://{world.debug}/plans").json()["state"])
    assert not any("standby" in body for body in world.cloud.proxy.bodies)


def test_a_group_is_rolling_unless_aws_says_that_no_refresh_is_under_way(world):
    def is_rolling(*flags):
        (group,) = json.loads(world.run("scaleplan", "snapshot", *world.arguments, *flags).stdout)["nodeGroups"]
        return "rolling" in group.get("scaleDown", {})

    def refresh(status):
        return lambda *_: result(
            REFRESHES, f"<InstanceRefreshes><member><Status>{status}</Status></member></InstanceRefreshes>"
        )

    cloud = world.cloud
    cloud.add_group("general", size=1)
    world.install()
    cloud.faults[REFRESHES] = refresh("InProgress")
    assert not is_rolling() and not is_rolling("--replace-outdated-nodes") and cloud.calls(REFRESHES) == 0
    assert is_rolling("--max-node-age=24h")

    def with_other_type(_, answer):
        status, body = answer()
        return status, body.replace(b"m5.xlarge", b"m4.xlarge")

    cloud.faults["DescribeAutoScalingGroups"] = with_other_type
    assert is_rolling("--replace-outdated-nodes") and not is_rolling()
    cloud.faults[REFRESHES] = refresh("Successful")
    assert not is_rolling("--replace-outdated-nodes")
    cloud.faults[REFRESHES] = lambda *_: error("AccessDenied", 403)
    assert is_rolling("--replace-outdated-nodes")
    checks = [
        world.run("scaleplan-actuator", "--check", *world.arguments, f"--max-node-age={it}") for it in ("0", "1h")
    ]
    assert [it.returncode for it in checks] == [0, 1]
