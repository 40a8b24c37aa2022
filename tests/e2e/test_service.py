import json
import subprocess

import pytest
import requests
from conftest import serve
from support import BINARIES, Proxy, session, until


def certificate(folder, name):
    flags = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        ["openssl", *flags, "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"],
        check=True,
        capture_output=True,
    )
    return str(folder / f"{name}.crt")


def test_the_token_and_the_certificate_rotate(stack, tmp_path):
    def use(name, *suffixes):
        for suffix in suffixes:
            (tmp_path / f"live.{suffix}").write_bytes((tmp_path / f"{name}.{suffix}").read_bytes())

    def status(token, trusted):
        return (
            session()
            .post(f"https://{address}/v1/plan", json={}, headers={"Authorization": f"Bearer {token}"}, verify=trusted)
            .status_code
        )

    old, new, tokens = certificate(tmp_path, "old"), certificate(tmp_path, "new"), tmp_path / "tokens"
    use("old", "crt", "key")
    tokens.write_text("first\r\n")
    address = serve(
        stack,
        tmp_path,
        f"--token-file={tokens}",
        f"--tls-cert-file={tmp_path}/live.crt",
        f"--tls-key-file={tmp_path}/live.key",
    )
    assert [status("first", old), status("second", old), status("", old)] == [200, 401, 401]
    tokens.write_text("second\nthird\n")
    use("new", "crt")
    assert [status("first", old), status("second", old), status("third", old)] == [401, 200, 200]
    use("new", "key")
    assert status("second", new) == 200
    with pytest.raises(requests.exceptions.SSLError):
        status("second", old)
    tokens.write_text("")
    assert status("", new) == 401


def test_the_probe_finds_the_service(stack, tmp_path):
    assert subprocess.run([BINARIES / "scaleplan", "probe", serve(stack, tmp_path)]).returncode == 0


@pytest.mark.parametrize(
    "name, value",
    [
        ("EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("EXPORTER_OTLP_TRACES_PROTOCOL", "carrier pigeon"),
        ("EXPORTER_OTLP_ENDPOINT", "not a url"),
        ("EXPORTER_OTLP_COMPRESSION", "gzip"),
        ("EXPORTER_OTLP_COMPRESSION", "none"),
        ("EXPORTER_OTLP_HEADERS", "a b=\n,,="),
        ("EXPORTER_OTLP_TIMEOUT", "-1"),
        ("RESOURCE_ATTRIBUTES", "=,x"),
        ("TRACES_SAMPLER", "xray"),
        ("BSP_MAX_QUEUE_SIZE", "0"),
        ("BSP_MAX_QUEUE_SIZE", "9223372036854775807"),
        ("BSP_MAX_EXPORT_BATCH_SIZE", "9223372036854775807"),
        ("BSP_SCHEDULE_DELAY", "18446744073709551615"),
    ],
)
def test_no_telemetry_setting_stops_the_start(stack, tmp_path, name, value):
    address = serve(stack, tmp_path, env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", f"OTEL_{name}": value})
    assert session().post(f"http://{address}/v1/plan", json={}).ok
    assert value != "grpc" or "traces are off: the OTLP protocol grpc" in (tmp_path / "service.log").read_text()


def test_one_trace_covers_both_processes(world, stack, tmp_path):
    receiver = stack.enter_context(Proxy(None))
    receiver.intercept = lambda *_: (200, b"{}")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_BSP_SCHEDULE_DELAY": "200",
    }
    world.planner.upstream = f"http://{serve(stack, tmp_path, env=env)}"
    world.cloud.add_group("general")
    world.cluster.deploy("web", 1, "1")
    world.install()
    world.launch(env)

    def spans():
        for batch in (it for body in list(receiver.bodies) for it in json.loads(body)["resourceSpans"]):
            (service,) = (
                it["value"]["stringValue"] for it in batch["resource"]["attributes"] if it["key"] == "service.name"
            )
            yield from (
                (span["traceId"], service, span["name"]) for scope in batch["scopeSpans"] for span in scope["spans"]
            )

    trace = until(lambda: next((trace for trace, _, name in spans() if name == "resize"), None))
    expected = {("scaleplan-actuator", name) for name in ("cycle", "gather", "plan", "apply", "resize")}
    expected |= {("scaleplan", name) for name in ("POST /v1/plan", "read", "decide")}
    until(lambda: {(service, name) for other, service, name in spans() if other == trace} == expected)
