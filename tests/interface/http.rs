use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request};
use flate2::Compression;
use http_body_util::BodyExt;
use scaleplan::service::{Limits, router};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::example;

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Bytes,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    fn assert_problem(&self, status: u16, words: &str) {
        let problem = self.json();
        assert_eq!((self.status, &problem["status"]), (status, &json!(status)), "{problem}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
}

async fn send(service: &Router, line: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Answer {
    let (method, path) = line.split_once(' ').unwrap();
    let request =
        headers.iter().fold(Request::builder().method(method).uri(path), |it, (name, value)| it.header(*name, *value));
    let (head, body) = service.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap().into_parts();
    Answer { status: head.status.as_u16(), headers: head.headers, body: body.collect().await.unwrap().to_bytes() }
}

async fn post(body: impl Into<Body>) -> Answer {
    send(&router(Limits::default(), None), "POST /v1/plan", &[], body).await
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn silent_body() -> Body {
    Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>())
}

#[tokio::test]
async fn plans_the_example_however_it_is_encoded() {
    let request = example("request.json");
    let plain = post(request.clone()).await;
    assert_eq!(plain.json()["scaleUps"][0]["to"], 7);
    assert_eq!(plain.json()["rejections"][0]["pods"], json!(["shop/report"]));
    assert_eq!(post(format!("\u{feff}{}", request.replace('\n', "\r\n"))).await.body, plain.body);

    let headers = [("content-encoding", "gzip"), ("accept-encoding", "gzip")];
    let zipped = send(&router(Limits::default(), None), "POST /v1/plan", &headers, gzip(request.as_bytes())).await;
    let mut unzipped = Vec::new();
    flate2::read::GzDecoder::new(&zipped.body[..]).read_to_end(&mut unzipped).unwrap();
    assert_eq!(unzipped, plain.body);
}

#[tokio::test]
async fn the_five_lists_are_always_there() {
    let plan = post("{}").await.json();
    for list in ["scaleUps", "fitsExisting", "fitsUpcoming", "rejections", "ignored"] {
        assert_eq!(plan[list], json!([]));
    }
}

#[tokio::test]
async fn wrong_content_is_pointed_at() {
    let group = json!({"name": "g", "maxSize": 1});
    let pod = json!({"metadata": {"name": "p"}});
    let bad_pod =
        json!({"metadata": {"name": "p"}, "spec": {"containers": [{"resources": {"limits": {"a/b": "1GB"}}}]}});
    let cases = [
        (json!({"nodeGroups": [{"name": "g", "maxsize": 1}]}), "/nodeGroups/0/maxsize", "did you mean \"maxSize\""),
        (json!({"nodeGroups": [{"name": "g"}]}), "/nodeGroups/0/maxSize", "missing"),
        (json!({"nodeGroups": [group, group]}), "/nodeGroups/1/name", "two node groups"),
        (json!({"nodeGroups": vec![&group; 5001]}), "/nodeGroups", "the limit is 5000"),
        (
            json!({"nodeGroups": [{"name": "g", "maxSize": 1, "targetSize": i64::MAX}]}),
            "/nodeGroups",
            "more than 20000",
        ),
        (json!({"nodeGroups": [{"name": "g", "maxSize": 99999, "minSize": 99999}]}), "/nodeGroups", "more than 20000"),
        (json!({"pods": {"items": [pod, pod]}}), "/pods/items/1/metadata/name", "two Pod objects"),
        (json!({"pods": [bad_pod]}), "/pods/0/spec/containers/0/resources/limits/a~1b", "1GB"),
        (json!({"pods": [{"kind": "Deployment"}]}), "/pods/0/kind", "expected a Pod"),
        (json!({"pods": [{}]}), "/pods/0/metadata/name", "no name"),
        (json!({"pods": [{"metadata": {"name": "p"}, "replicas": 4_000_000_000u32}]}), "/pods", "the limit is"),
        (json!({"pods": pod}), "/pods", "a List"),
        (json!({"now": "2026-01-05 10:00"}), "/now", "offset"),
        (json!([]), "", "expected"),
    ];
    for (snapshot, pointer, words) in cases {
        let answer = post(snapshot.to_string()).await;
        answer.assert_problem(422, words);
        assert_eq!(answer.json()["pointer"], pointer);
    }
    let deep = format!(r#"{{"pods": [{{"extra": {}{}}}]}}"#, "[".repeat(100_000), "]".repeat(100_000));
    post(deep).await.assert_problem(422, "nested");
}

#[tokio::test]
async fn unreadable_requests_are_problems_too() {
    let service = router(Limits::default(), None);
    post("{\"pods\": [").await.assert_problem(400, "line 1");
    post("").await.assert_problem(400, "not JSON");
    post(gzip(b"{}")).await.assert_problem(400, "Content-Encoding");
    send(&service, "POST /v1/plan", &[("content-encoding", "gzip")], "{}").await.assert_problem(400, "cannot be read");
    send(&service, "POST /v1/plan", &[("content-encoding", "br")], "{}").await.assert_problem(415, "gzip");
    send(&service, "GET /v1/plan", &[], "").await.assert_problem(405, "Allow");
    send(&service, "GET /v2", &[], "").await.assert_problem(404, "/docs");
}

#[tokio::test]
async fn the_size_limit_holds_after_decompression() {
    let service = router(Limits { max_body_mib: 1, ..Limits::default() }, None);
    let bomb = gzip(&vec![b' '; 2 << 20]);
    send(&service, "POST /v1/plan", &[("content-encoding", "gzip")], bomb).await.assert_problem(413, "1 MiB");
    send(&service, "POST /v1/plan", &[("content-length", "9999999")], silent_body()).await.assert_problem(413, "1 MiB");
}

#[tokio::test(start_paused = true)]
async fn a_slow_client_holds_its_place_only_so_long() {
    let service = router(Limits { max_requests: 1, ..Limits::default() }, None);
    let (slow, (turned_away, health)) = tokio::join!(biased; send(&service, "POST /v1/plan", &[], silent_body()), async {
        (send(&service, "POST /v1/plan", &[], "{}").await, send(&service, "GET /healthz", &[], "").await)
    });
    slow.assert_problem(408, "paused");
    turned_away.assert_problem(503, "try again");
    assert_eq!((turned_away.headers["retry-after"].to_str().unwrap(), health.status), ("1", 200));
    assert_eq!(send(&service, "POST /v1/plan", &[], "{}").await.status, 200);
}

#[tokio::test]
async fn serves_probes_metrics_and_docs() {
    let service = router(Limits::default(), None);
    send(&service, "POST /v1/plan", &[], example("request.json")).await;
    let pages = [
        ("/readyz", "ok"),
        ("/metrics", "scaleplan_planned_refusals_total{reason=\"InsufficientResource\"} 1"),
        ("/openapi.json", "/v1/plan"),
        ("/docs/", "./swagger-ui-bundle.js"),
        ("/docs/swagger-initializer.js", "\"validatorUrl\": \"none\""),
    ];
    for (path, words) in pages {
        let answer = send(&service, &format!("GET {path}"), &[], "").await;
        assert!(answer.status == 200 && String::from_utf8_lossy(&answer.body).contains(words), "{path}");
    }
}

#[tokio::test]
async fn a_plan_whose_client_has_gone_stops_and_frees_its_place() {
    let service = router(Limits { max_concurrent_plans: 1, ..Limits::default() }, None);
    let pod =
        |it| json!({"metadata": {"name": it}, "spec": {"containers": [{"resources": {"requests": {"memory": it}}}]}});
    let long = json!({"pods": (0..20_000).map(pod).collect::<Value>()}).to_string();
    // The first poll hands the body to the planner's thread, and then the request is dropped.
    assert!(futures::FutureExt::now_or_never(send(&service, "POST /v1/plan", &[], long)).is_none());

    assert_eq!(send(&service, "POST /v1/plan", &[], "{}").await.status, 200);
    let metrics = String::from_utf8(send(&service, "GET /metrics", &[], "").await.body.to_vec()).unwrap();
    assert!(
        metrics.contains("scaleplan_cancelled_plans_total 1") && metrics.contains("duration_seconds_count 1"),
        "{metrics}"
    );
}

#[test]
fn sigterm_lets_a_request_finish() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scaleplan"));
    let mut server =
        command.args(["serve", "--listen=127.0.0.1:0"]).env_clear().stderr(Stdio::piped()).spawn().unwrap();
    let first_log = BufReader::new(server.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let mut client =
        TcpStream::connect(serde_json::from_str::<Value>(&first_log).unwrap()["address"].as_str().unwrap()).unwrap();
    client
        .write_all(b"POST /v1/plan HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        .unwrap();
    client.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    assert!(Command::new("kill").arg(server.id().to_string()).status().unwrap().success());
    while TcpStream::connect(client.peer_addr().unwrap()).is_ok() {
        std::thread::yield_now();
    }
    client.write_all(b"{}").unwrap();
    assert!(std::io::read_to_string(client).unwrap().starts_with("HTTP/1.1 200"));
    assert!(server.wait().unwrap().success());
}

async fn post_files(query: &str, files: &[(&str, &str)]) -> Answer {
    let part = |(name, text): &(&str, &str)| {
        format!("--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n{text}\r\n")
    };
    let form = files.iter().map(part).collect::<String>() + "--cut--\r\n";
    let headers = [("content-type", "multipart/form-data; boundary=cut")];
    send(&router(Limits::default(), None), &format!("POST /page/plan{query}"), &headers, form).await
}

#[tokio::test]
async fn the_page_s_files_get_the_command_line_s_plan() {
    let groups = example("groups.yaml");
    let app = example("app.yaml");
    let answer = post_files("?replicas=max", &[("groups.yaml", &groups), ("app.yaml", &app)]).await;
    assert_eq!(crate::cli::without_state(answer.json()["plan"].take()), crate::cli::plan(&[&groups, &app]));
}

#[tokio::test]
async fn the_page_s_files_are_bounded() {
    post_files("", &[("big.yaml", &"a: b\n".repeat(4 << 20))]).await.assert_problem(422, "YAML is limited to 16 MiB");
    let claims = ["{metadata: {name: data}}"; 100].join(",");
    let set = format!(
        "kind: StatefulSet\nmetadata: {{name: db}}\nspec: {{replicas: 400000, volumeClaimTemplates: [{claims}]}}"
    );
    post_files("", &[("db.yaml", &set)]).await.assert_problem(422, "StatefulSet default/db: the objects up to here");
    send(&router(Limits::default(), None), "POST /page/plan", &[], "{}").await.assert_problem(400, "no files came");
}
