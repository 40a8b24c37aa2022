import json
import subprocess

import pytest
from fleet import SECRET
from gce import LINK, ZONE
from support import until

pytestmark = pytest.mark.parametrize("world", ["gce"], indirect=True)


def kube_env(text, **others):
    return {"metadata": {"items": [{"key": key, "value": it} for key, it in ({"kube-env": text} | others).items()]}}


def sku(name, dollars, region="us-central1"):
    rate = {"unitPrice": {"units": "0", "nanos": round(dollars * 1e9)}}
    pricing = [{"pricingExpression": {"tieredRates": [rate]}}]
    return {"description": f"{name} running in Americas", "serviceRegions": [region], "pricingInfo": pricing}


def test_the_snapshot_describes_every_kind_of_group_and_holds_no_secret(world):
    cloud = world.cloud
    cloud.add_group("spot", cost=None, spot=True)
    cloud.add_group(
        "gpu",
        cost=None,
        template={"guestAccelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]},
    )
    declared = "node_labels=a=b;node_taints=x:NoSchedule;extended_resources=a.io/b=2;node_lables=c=d"
    cloud.add_group("own", template=kube_env(f"AUTOSCALER_ENV_VARS: {declared};key={SECRET}"))
    cloud.add_group("broken", template=kube_env(f"KUBELET_KEY: [{SECRET}"))
    cloud.add_group("odd", template={"disks": SECRET})
    selections = {"any": {"machineTypes": ["n2-standard-4", "t2a-standard-4"]}}
    cloud.add_group("mixed", extra={"instanceFlexibilityPolicy": {"instanceSelections": selections}})
    cloud.add_group("stateful", extra={"statefulPolicy": {"preservedState": {"disks": {"data": {}}}}})
    cloud.add_group("autoscaler", extra={"status": {"autoscaler": "link"}})
    cloud.add_group("gke", pool={"autoscaling": {"enabled": True}})
    cloud.add_group("upgrading", pool={"status": "RECONCILING"})
    cloud.regional = [cloud.mig(cloud.groups["own"]) | {"name": "test-regional"}]
    spot_core, spot_ram = (f"Spot Preemptible N2 Instance {part}" for part in ("Core", "Ram"))
    cloud.skus = [sku(spot_core, 0.01), sku(spot_core, 0.5, "asia-east1"), sku(spot_ram, 0.001)]

    groups = world.snapshot()
    spot, gpu, own = (groups[name] for name in ("spot", "gpu", "own"))
    room = {"cpu": "3920m", "memory": "13084Mi", "pods": "110", "ephemeral-storage": "44784Mi"}
    assert (spot["name"], spot["template"]["allocatable"], spot["zones"]) == (f"{ZONE}/test-spot", room, [ZONE])
    assert (round(spot["hourlyCost"], 4), spot["priceSource"]) == (0.056, "Cloud Billing Catalog")
    assert (gpu["template"]["allocatable"]["nvidia.com/gpu"], round(gpu["hourlyCost"], 3)) == ("2", 0.894)
    assert (own["template"]["labels"]["a"], own["template"]["allocatable"]["a.io/b"]) == ("b", "2")
    assert own["template"]["someTaints"][0]["key"] == "x" and "Did you mean node_labels?" in own["warnings"][0]
    assert "not a YAML map" in groups["broken"]["warnings"][0] and groups["odd"]["template"]["incomplete"]
    assert groups["mixed"]["template"]["mixed"] and "kubernetes.io/arch" not in groups["mixed"]["template"]["labels"]
    refused = {name for name, group in groups.items() if name in group.get("unusable", "").lower()}
    assert refused == {"stateful", "autoscaler", "gke", "regional"} and groups["upgrading"]["paused"]


def test_the_cloud_config_a_key_and_a_url_work_as_for_cluster_autoscaler(world, tmp_path):
    cloud = world.cloud
    cloud.add_group("general")
    cloud.faults["GET /computeMetadata"] = lambda *_: cloud.error(404, "notFound")
    with pytest.raises(ValueError, match="set project-id"):
        world.snapshot()

    private_key = subprocess.run(["openssl", "genrsa"], check=True, capture_output=True, text=True).stdout
    key = {"type": "service_account", "project_id": "p1", "client_email": "a@example.com", "private_key_id": "1"}
    (key_file := tmp_path / "key.json").write_text(json.dumps(key | {"private_key": private_key}))
    config = f'; ours\n[Global]\nproject-id = "p1"\nlocal-zone = {ZONE} # here\ntoken-url = nil\nmultizone\n'
    (config_file := tmp_path / "gce.conf").write_text(config, encoding="utf-8-sig", newline="\r\n")
    flags = [f"--cloud-config={config_file}", f"--nodes=0:3:{LINK}/zones/{ZONE}/instanceGroups/test-general"]
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(key_file)}
    assert world.snapshot(*flags, env=env)["general"]["maxSize"] == 3

    key_file.write_text(json.dumps({"type": SECRET}))
    with pytest.raises(ValueError, match="GOOGLE_APPLICATION_CREDENTIALS"):
        world.snapshot(*flags, env=env)


def test_another_zones_outage_stops_nothing_and_a_late_request_adds_nothing(world):
    cloud = world.cloud
    cloud.add_group("general")
    world.start({"regional": "true"})
    world.await_reads(2)
    cloud.faults["GET .*/us-central1-b/"] = lambda *_: cloud.error(503, "backendError")
    held = []
    cloud.faults[cloud.RAISE] = lambda _, usual: held.append(usual)
    world.cluster.deploy("web", 2, "3")
    (land,) = until(lambda: held)
    del cloud.faults[cloud.RAISE]
    world.actuator.kill()
    world.launch()
    del cloud.faults["GET .*/us-central1-b/"]
    until(lambda: len(world.cluster.running_pods()) == 2, 150)
    land()
    assert (len(cloud.calls(cloud.RAISE)), cloud.sizes()) == (2, {"general": 2})


def test_a_login_that_is_refused_at_first_is_tried_again(world):
    cloud = world.cloud
    cloud.add_group("general")
    cloud.faults["GET .*/token$"] = lambda *_: cloud.error(403, "forbidden")
    world.cluster.deploy("web", 1, "3")
    world.start()
    until(lambda: "NoCredentials" in world.log.read_text())
    cloud.faults.clear()
    world.await_running(1)


def test_another_clusters_group_is_not_grown_though_no_group_has_a_node(world):
    neighbour = kube_env("{}", **{"cluster-name": "test-eu", "cluster-location": "us-central1"})
    world.cloud.add_group("neighbour", cost=1, template=neighbour)
    world.cloud.add_group("ours", cost=3)
    world.start()
    world.cluster.deploy("web", 2, "3")
    world.await_running(2)
    assert world.cloud.sizes() == {"neighbour": 0, "ours": 2}
