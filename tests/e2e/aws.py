"""AWS as moto emulates it, behind a proxy that adds the faults which moto lacks."""

import json
import logging
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import boto3
from moto.server import ThreadedMotoServer
from support import Proxy, free_port, session

CLUSTER, ZONE = "test", "us-east-1a"
TAG = "k8s.io/cluster-autoscaler/"
KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
TERMINATE, RESIZE = "TerminateInstanceInAutoScalingGroup", "SetDesiredCapacity"
REFRESHES = "DescribeInstanceRefreshes"


def error(code, status=400):
    return (
        status,
        f"<ErrorResponse><Error><Code>{code}</Code><Message>injected</Message></Error></ErrorResponse>".encode(),
    )


def result(action, content=""):
    return 200, f"<{action}Response><{action}Result>{content}</{action}Result></{action}Response>".encode()


class Aws:
    values = {"awsRegion": "us-east-1"}

    def __init__(self, url, proxy):
        self.autoscaling, self.ec2, self.eks, self.sqs = (
            boto3.client(name, "us-east-1", endpoint_url=url, **KEYS) for name in ("autoscaling", "ec2", "eks", "sqs")
        )
        self.proxy, proxy.intercept = proxy, self.intercept
        self.env = {"AWS_ENDPOINT_URL": proxy.url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        self.env |= {name.upper(): value for name, value in KEYS.items()}
        self.lock = threading.RLock()  # moto is not safe for threads
        # By action: a function like the proxy's `intercept`. moto has no prices worth the name.
        self.faults = dict.fromkeys(["GetProducts", "DescribeSpotPriceHistory"], lambda *_: error("AccessDenied", 403))
        self.faults[REFRESHES] = lambda *_: result(REFRESHES)  # nor has it instance refreshes
        self.dry = {}  # by group: the target that it pretends to have
        self.node_taints = {}
        self.role = "arn:aws:iam::123456789012:role/test"
        self.eks.create_cluster(name=CLUSTER, roleArn=self.role, resourcesVpcConfig={})

    def launch_template(self, name, instance_type="m5.xlarge"):
        disk = [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 100}}]
        data = {"ImageId": "ami-12c6146b", "InstanceType": instance_type, "BlockDeviceMappings": disk}
        self.ec2.create_launch_template(LaunchTemplateName=f"lt-{name}", LaunchTemplateData=data)
        return {"LaunchTemplateName": f"lt-{name}", "Version": "$Latest"}

    def create(self, name, tags, size=0, least=0, **settings):
        tags = [{"Key": key, "Value": value, "PropagateAtLaunch": False} for key, value in tags.items()]
        settings = {"MinSize": least, "MaxSize": 10, "DesiredCapacity": size, "AvailabilityZones": [ZONE]} | settings
        self.autoscaling.create_auto_scaling_group(AutoScalingGroupName=name, Tags=tags, **settings)

    def ours(self):
        return {f"{TAG}enabled": "true", TAG + CLUSTER: "owned"}

    def add_group(self, name, size=0, least=0, cost=1, dry=False):
        """A managed node group."""
        tags = {"eks:cluster-name": CLUSTER, "eks:nodegroup-name": name, "scaleplan/hourly-cost": str(cost)}
        with self.lock:
            self.eks.create_nodegroup(clusterName=CLUSTER, nodegroupName=name, nodeRole=self.role, subnets=["subnet-1"])
            # Only where new instances are protected is a failed target taken back.
            settings = {"LaunchTemplate": self.launch_template(name), "NewInstancesProtectedFromScaleIn": dry}
            self.create(name, self.ours() | tags, size, least, **settings)
            self.dry |= {name: 0} if dry else {}

    def declare_taint(self, group, is_present):
        taints = [{"key": "special", "value": "yes", "effect": "NO_SCHEDULE"}]
        change = {"addOrUpdateTaints" if is_present else "removeTaints": taints}
        self.eks.update_nodegroup_config(clusterName=CLUSTER, nodegroupName=group, taints=change)

    def pause(self, group, is_paused):
        tag = {"Key": "scaleplan/paused", "Value": str(is_paused), "PropagateAtLaunch": False}
        with self.lock:
            self.autoscaling.create_or_update_tags(
                Tags=[tag | {"ResourceId": group, "ResourceType": "auto-scaling-group"}]
            )

    def announce(self, queue, kind, instance, at):
        """Sends what EventBridge would."""
        event = {"detail-type": kind, "time": f"{at:%Y-%m-%dT%H:%M:%SZ}", "detail": {"instance-id": instance}}
        self.sqs.send_message(QueueUrl=queue, MessageBody=json.dumps(event))

    def queue_length(self, queue):
        counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        answer = self.sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=counts)
        return sum(map(int, answer["Attributes"].values()))

    def polls(self):
        return sum('"WaitTimeSeconds"' in body for body in self.proxy.bodies)

    def groups(self):
        with self.lock:
            return {
                g["AutoScalingGroupName"]: g
                for g in self.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"]
            }

    def sizes(self):
        return {name: group["DesiredCapacity"] for name, group in self.groups().items()} | self.dry

    def machines(self):
        return {
            instance["InstanceId"]: (f"aws:///{ZONE}/{instance['InstanceId']}", self.node_taints.get(name, []))
            for name, group in self.groups().items()
            for instance in group["Instances"]
        }

    def calls(self, action):
        return sum(f"Action={action}&" in body for body in self.proxy.bodies)

    def intercept(self, body, forward):
        if '"WaitTimeSeconds"' in body:
            return forward()  # a long poll must not hold the lock
        request = {"Action": "GetProducts"} if '"ServiceCode"' in body else dict(parse_qsl(body))

        def answer():
            with self.lock:
                return self.with_dry_groups(request, forward)

        return self.faults.get(request.get("Action"), lambda _, answer: answer())(request, answer)

    def with_dry_groups(self, request, forward):
        action, group = request.get("Action"), request.get("AutoScalingGroupName")
        if action == RESIZE and group in self.dry:
            self.dry[group] = int(request["DesiredCapacity"])
            return result(action)
        if action == "DescribeScalingActivities" and self.dry.get(group):
            return result(
                action,
                f"""<Activities><member><Description>Launching a new EC2 instance.</Description>
                <StatusCode>Failed</StatusCode><StartTime>{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}</StartTime>
                <StatusMessage>There is no Spot capacity available.</StatusMessage></member></Activities>""",
            )
        status, content = forward()
        for name, size in self.dry.items():
            head, marker, tail = content.partition(f"<AutoScalingGroupName>{name}<".encode())
            content = head + marker + tail.replace(b"<DesiredCapacity>0<", b"<DesiredCapacity>%d<" % size, 1)
        return status, content


@contextmanager
def emulated_aws():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    port = free_port()
    server, url = ThreadedMotoServer("127.0.0.1", port, verbose=False), f"http://127.0.0.1:{port}"
    server.start()
    try:
        session().post(f"{url}/moto-api/reset")
        with Proxy(url) as proxy:
            yield Aws(url, proxy)
    finally:
        server.stop()
