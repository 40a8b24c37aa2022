import json
import re
import subprocess

import pytest
import yaml
from conftest import render
from kubernetes import control_plane
from support import ROOT

EVERYTHING = {
    "networkPolicy": {"enabled": True},
    "podAnnotations": {"a": "b"},
    "image": {"repository": "a", "pullSecrets": ["b"]},
}
CUSTOMISED = {
    "fullnameOverride": "autoscaler",
    "additionalLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
    "image": {"repository": "a", "digest": "sha256:" + "0" * 64},
    "awsRegion": "{{ .Values.global.region }}",
    "autoDiscovery": {"clusterName": "{{ .Values.global.cluster }}", "roles": ["worker"], "namespace": None},
    "global": {"region": "eu-west-1", "cluster": "shop"},
    "extraArgs": {"startup-taint_cilium": "cilium"},
    "customArgs": ["--scan-interval=5s"],
    "envFromSecret": "keys",
    "extraEnvSecrets": {"TOKEN": {"name": "keys", "key": "token"}},
    "extraVolumeSecrets": {"certificates": {"name": "ca", "mountPath": "/ca"}},
    "dnsPolicy": "Default",
    "securityContext": {"runAsUser": 1000},
    "updateStrategy": {"type": "Recreate"},
    "resources": {"limits": {"memory": "600Mi"}},
    "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
    "podDisruptionBudget": {"minAvailable": 1},
}
FORMS = [
    {"autoscalingGroups": [{"name": "g", "minSize": 0, "maxSize": 3}], "expanderPriorities": "10: [a]"},
    {
        "cloudProvider": "clusterapi",
        "autoDiscovery": {"namespace": "default"},
        "clusterAPIKubeconfigSecret": "workload",
    },
    {"cloudProvider": "azure", "azureUseWorkloadIdentityExtension": True, "podLabels": {"team": "a"}},
    {
        "cloudProvider": "gce",
        "autoscalingGroupsnamePrefix": [
            {"name": "{{ .Values.autoDiscovery.clusterName }}-", "minSize": 0, "maxSize": 3}
        ],
        "extraVolumes": [{"name": "key", "secret": {"secretName": "key"}}],
        "extraVolumeMounts": [{"name": "key", "mountPath": "/key"}],
    },
    {"mode": "service", "service": {"tlsSecret": "tls"}},
    {"extraArgs": {"leader-elect": False}, "replicaCount": 1},
    CUSTOMISED,
]


def containers(objects):
    (deployment,) = (it for it in objects if it["kind"] == "Deployment")
    return {it["name"]: it for it in deployment["spec"]["template"]["spec"]["containers"]}


def test_every_form_applies_and_meets_the_restricted_level(tmp_path):
    with control_plane(tmp_path) as cluster:
        cluster.kubectl("label", "namespace", "kube-system", "pod-security.kubernetes.io/enforce=restricted")
        for values in FORMS:
            objects = render(EVERYTHING | values)
            (template,) = (it["spec"]["template"] for it in objects if it["kind"] == "Deployment")
            pod = {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": "trial", "namespace": "kube-system"},
                "spec": template["spec"],
            }
            applied = cluster.kubectl(
                "apply", "--validate=strict", "--dry-run=server", "-f", "-", text=yaml.safe_dump_all([*objects, pod])
            )
            assert "pod/trial created" in applied


def test_the_service_is_on_loopback_or_behind_a_token():
    assert containers(render({}))["service"]["args"] == ["--listen=127.0.0.1:8080"]
    exposed = render({"mode": "service", "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
    assert "--token-file=/etc/scaleplan/token/token" in containers(exposed)["service"]["args"]
    assert {it["kind"] for it in exposed} == {
        "Deployment",
        "Service",
        "Secret",
        "PodDisruptionBudget",
        "ServiceMonitor",
    }


def test_azures_secret_reaches_only_the_actuator():
    objects = render({"cloudProvider": "azure", "azureClientSecret": "a", "azureUseManagedIdentityExtension": True})
    (secret,) = (it for it in objects if it["kind"] == "Secret")
    env = {it["name"]: it for it in containers(objects)["actuator"]["env"]}
    source = env["ARM_CLIENT_SECRET"]["valueFrom"]["secretKeyRef"]
    assert (source["name"], secret["data"][source["key"]]) == (secret["metadata"]["name"], "YQ==")
    assert env["ARM_USE_MANAGED_IDENTITY_EXTENSION"]["value"] == "true" and "env" not in containers(objects)["service"]


def test_it_takes_cluster_autoscalers_values():
    flags = {
        "max-nodes-total": 2000000,
        "startup-taint_1": "a",
        "startup-taint_2": "b",
        "force-ds": None,
        "leader-elect": False,
    }
    account = {"create": False, "name": "cluster-autoscaler"}
    objects = render({"extraArgs": flags, "replicaCount": 1, "rbac": {"serviceAccount": account}})
    assert containers(objects)["actuator"]["args"][2:] == [
        "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/test",
        *"--force-ds --leader-elect=false --max-nodes-total=2000000 --startup-taint=a --startup-taint=b".split(),
    ]
    assert {it["subjects"][0]["name"] for it in objects if "subjects" in it} == {"cluster-autoscaler"}
    with pytest.raises(ValueError, match="dryrun"):
        render({"dryrun": True})


@pytest.mark.parametrize(
    "flags",
    [{"leader-elect": False}, {"leader-elect": "False"}, {"leader-elect_again": 0}, {"leader-elect=false": None}],
)
def test_without_leader_election_no_two_pods_ever_act(flags):
    with pytest.raises(ValueError, match="every replica would scale"):
        render({"extraArgs": flags})
    (deployment,) = (it for it in render({"extraArgs": flags, "replicaCount": 1}) if it["kind"] == "Deployment")
    assert deployment["spec"]["strategy"]["type"] == "Recreate"
    assert "--dry-run" in containers(render({"extraArgs": flags, "dryRun": True}))["actuator"]["args"]


def test_a_customised_values_file_of_cluster_autoscalers_has_its_effect():
    monitoring = {
        "serviceMonitor": {"enabled": True, "namespace": "monitoring", "selector": {"release": "prometheus"}},
        "prometheusRule": {"enabled": True, "rules": [{"alert": "Down", "expr": 'up{job="{{ .Release.Name }}"} == 0'}]},
    }
    objects = render(CUSTOMISED | monitoring)
    by_kind, (actuator, service) = {it["kind"]: it for it in objects}, containers(objects).values()
    assert actuator["args"][2].endswith("k8s.io/cluster-autoscaler/shop")
    assert actuator["args"][3:] == ["--startup-taint=cilium", "--scan-interval=5s"]
    assert actuator["env"][0] == {"name": "AWS_REGION", "value": "eu-west-1"} and actuator["image"].startswith(
        "a@sha256"
    )
    assert (actuator["envFrom"], actuator["env"][1]["name"]) == ([{"secretRef": {"name": "keys"}}], "TOKEN")
    assert "keys" not in json.dumps(service) and actuator["resources"] == CUSTOMISED["resources"]
    pod = by_kind["Deployment"]["spec"]["template"]
    assert pod["metadata"]["labels"].items() > by_kind["Deployment"]["spec"]["selector"]["matchLabels"].items()
    assert pod["spec"]["securityContext"].items() > {"runAsUser": 1000, "runAsNonRoot": True}.items()
    assert by_kind["PodDisruptionBudget"]["spec"].keys() == {"minAvailable", "selector"}
    monitor = by_kind["ServiceMonitor"]
    assert (monitor["metadata"]["namespace"], monitor["metadata"]["labels"]["release"]) == ("monitoring", "prometheus")
    assert monitor["spec"]["namespaceSelector"] == {"matchNames": ["kube-system"]}
    assert by_kind["PrometheusRule"]["spec"]["groups"][0]["rules"][0]["expr"] == 'up{job="scaleplan"} == 0'


def test_values_that_would_be_lost_are_named_together():
    lost = {"image": {"repository": "a/cluster-autoscaler"}, "awsAccessKeyID": "a", "vpa": {"enabled": True}}
    with pytest.raises(ValueError, match=r"(?s)image.repository is.*name it in envFromSecret.*vpa.enabled"):
        render(lost)
    assert render({"awsAccessKeyID": "", "vpa": {"enabled": False}, "civoApiUrl": "a"}) == render({})


@pytest.mark.parametrize(
    ("mode", "flags", "roles"),
    [
        ("incluster-incluster", [], 3),
        ("incluster-kubeconfig", ["--cloud-config=/etc/kubernetes/mgmt-kubeconfig"], 2),
        ("kubeconfig-incluster", ["--kubeconfig=/etc/kubernetes/value", "--clusterapi-cloud-config-authoritative"], 1),
        ("single-kubeconfig", ["--kubeconfig=/etc/kubernetes/value"], 0),
    ],
)
def test_each_cluster_api_mode_gets_its_kubeconfigs_and_only_the_roles_that_it_needs(mode, flags, roles):
    values = {"clusterAPIMode": mode, "clusterAPIKubeconfigSecret": "a", "clusterAPIConfigMapsNamespace": "theirs"}
    objects = render(values | {"cloudProvider": "clusterapi"})
    actuator = containers(objects)["actuator"]
    assert actuator["args"][3:] == flags and actuator["volumeMounts"][0]["mountPath"] == "/etc/kubernetes"
    assert (actuator["args"][1] == "--namespace=theirs") == (mode == "kubeconfig-incluster")
    assert sum("rules" in it for it in objects) == roles


def test_the_iam_policy_covers_the_groups_that_discovery_finds():
    statements = json.loads((ROOT / "deploy/aws/iam-policy.json").read_text())["Statement"]
    by_tag, by_name = (it for it in statements if "autoscaling:TerminateInstanceInAutoScalingGroup" in it["Action"])
    arguments = containers(render({"autoDiscovery": {"clusterName": "CLUSTER_NAME"}}))["actuator"]["args"]
    key = arguments[2].split(",")[-1]
    assert by_tag["Condition"] == {"Null": {f"aws:ResourceTag/{key}": "false"}}, "any value of the tag must do"
    assert "Condition" not in by_name and by_name["Resource"][0].endswith("autoScalingGroupName/GROUP_NAME")


def test_the_plain_manifests_are_current(tmp_path):
    subprocess.run([ROOT / "deploy/render-manifests.sh", tmp_path], check=True)
    for fresh in tmp_path.iterdir():
        assert fresh.read_text() == (ROOT / "deploy/manifests" / fresh.name).read_text(), (
            "run deploy/render-manifests.sh"
        )


def test_alerts_and_dashboard_use_metrics_that_exist(world, tmp_path):
    folder = ROOT / "deploy/monitoring"
    subprocess.run(["promtool", "test", "rules", folder / "alerts-test.yaml"], check=True)
    queries = [
        target["expr"]
        for panel in json.loads((folder / "dashboard.json").read_text())["panels"]
        for target in panel["targets"]
    ]
    rules = [{"record": f"panel_{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    subprocess.run(["promtool", "check", "rules", tmp_path / "panels.yaml", folder / "alerts.yaml"], check=True)

    world.cloud.add_group('odd"name', size=1)
    world.cloud.add_group("unreadable", cost="free")
    world.cluster.deploy("huge", 1, "99")
    world.start()
    world.await_plans(4)
    metrics = world.metrics()
    used = set(
        re.findall(r"(?:scaleplan|cluster_autoscaler)_\w+", " ".join(queries) + (folder / "alerts.yaml").read_text())
    )
    assert used <= set(re.findall(r"^\w+", metrics, re.MULTILINE))
    linted = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, capture_output=True)
    assert "parsing error" not in linted.stderr


def test_externalgrpc_needs_its_config_and_no_groups():
    values = {"cloudProvider": "externalgrpc", "autoscalingGroups": [{"name": "a", "minSize": 0, "maxSize": 1}]}
    with pytest.raises(ValueError, match="extraArgs.cloud-config"):
        render(values)
    objects = render(values | {"extraArgs": {"cloud-config": "/etc/grpc/config.yaml"}})
    (deployment,) = (it for it in objects if it["kind"] == "Deployment")
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    assert not [it for it in arguments if it.startswith(("--nodes", "--node-group"))]


@pytest.mark.parametrize(
    ("values", "is_granted"),
    [
        ({}, False),
        ({"extraArgs": {"consolidate": False}}, False),
        ({"extraArgs": {"consolidation-quiet-hours": "22-6"}}, False),
        ({"extraArgs": {"consolidate": True}, "dryRun": True}, False),
        ({"extraArgs": {"consolidate": True}}, True),
        ({"customArgs": ["--consolidate"]}, True),
    ],
)
def test_pods_may_be_patched_only_with_consolidation(values, is_granted):
    rules = [rule for it in render(values) if it["kind"] == "ClusterRole" for rule in it["rules"]]
    assert any("pods" in rule["resources"] and "patch" in rule["verbs"] for rule in rules) == is_granted
