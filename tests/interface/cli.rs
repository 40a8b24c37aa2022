use std::process::Command;

use serde_json::{Value, json};

use crate::example;

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// The files are named `0`, `1` and so on.
pub fn run(files: &[impl AsRef<[u8]>], flags: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_scaleplan"));
    command.current_dir(&folder).arg("plan").args(flags);
    for (index, content) in files.iter().enumerate() {
        std::fs::write(folder.path().join(index.to_string()), content).unwrap();
        command.arg(index.to_string());
    }
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

pub fn plan(files: &[impl AsRef<[u8]>]) -> Value {
    let run = run(files, &["-o", "json"]);
    without_state(serde_json::from_str(&run.out).unwrap_or_else(|_| panic!("{}", run.err)))
}

/// The state has the clock's time.
pub fn without_state(mut plan: Value) -> Value {
    assert!(plan["state"].take().is_string());
    plan
}

const GROUP: &str = "nodeGroups: [{name: g, maxSize: 9, template: {allocatable: {cpu: 4, memory: 16Gi}}}]";
const TEMPLATE: &str = "template: {spec: {containers: [{resources: {requests: {cpu: 3}}}]}}";

#[test]
fn the_readme_shows_what_the_example_prints() {
    let run = run(&[example("groups.yaml"), example("app.yaml")], &[]);
    assert_eq!((run.code, run.err.as_str()), (0, ""));
    assert!(std::fs::read_to_string(crate::in_project("README.md")).unwrap().contains(&run.out), "{}", run.out);
}

#[test]
fn refusals_have_their_own_exit_code() {
    let run = run(&[example("refusals.yaml")], &[]);
    assert_eq!(run.code, 3);
    let words = "needs 20Gi ephemeral-storage; group \"ci\" declares none.\n    Did you mean its \"ephemeral-storge\"?";
    assert!(run.out.contains(words), "{}", run.out);
}

#[test]
fn claims_gangs_requests_and_buffers_are_read_from_manifests() {
    let run = run(&[example("demand.yaml")], &[]);
    assert_eq!((run.code, run.err.as_str()), (3, ""));
    for words in
        ["3 on new nodes, 8 refused", "GangIncomplete", "default/spare (Provisioning)", "default/report (Provisioning)"]
    {
        assert!(run.out.contains(words), "{}", run.out);
    }
}

#[test]
fn files_as_people_save_them_give_the_same_plan() {
    let (groups, app) = (example("groups.yaml"), example("app.yaml"));
    let clean = plan(&[&groups, &app]);
    let saves: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("---\n# Source: chart\n---\n{}\n---\n", text.replace("---", "---\n\n---")).into(),
        |text| {
            text.replace("Size: 30", "Size: '30'").replace("0.384", "\"0.384\"").replace(": 40\n", ": \"40\"\n").into()
        },
    ];
    for save in saves {
        assert_eq!(plan(&[save(&groups), save(&app)]), clean);
    }
    assert_eq!(plan(&[format!("{app}---\n{groups}")]), clean);
}

#[test]
fn errors_name_the_file_the_line_and_the_field() {
    let cases = [
        (
            "# c\n---\n---\nkind: Pod\nmetadata:\n  name: p\n  labels:\n    v: 1.10\n",
            "1:8: at /metadata/labels/v: the bare number",
        ),
        (
            "{\"kind\": \"List\", \"items\": [\n{\"kind\": \"Node\", \"metadata\": {}}]}",
            "1:2: at /items/0/metadata/name",
        ),
        ("nodeGroups:\n  - name: h\n    max: 3\n", "1:3: at /nodeGroups/0/max: unknown field"),
        (GROUP, "1:1: at /nodeGroups/0/name: two node groups"),
        ("kind: Deploymnet\n", "did you mean \"Deployment\""),
        ("- {name: g, maxSize: 1}\n", "go under nodeGroups"),
        ("a: [\n", "line"),
        ("\n", "1 is empty"),
    ];
    for (content, words) in cases {
        let run = run(&[GROUP, content], &[]);
        assert!(run.code == 1 && run.err.contains(words) && run.out.is_empty(), "{content}: {}", run.err);
    }
}

#[test]
fn workloads_become_their_pods() {
    let manifests = format!(
        "{{kind: Job, metadata: {{name: a}}, spec: {{parallelism: 5, completions: 2, {TEMPLATE}}}}}
---
{{kind: Job, metadata: {{name: held}}, spec: {{suspend: true, {TEMPLATE}}}}}
---
{{kind: StatefulSet, metadata: {{name: a}}, spec: {{volumeClaimTemplates: [{{metadata: {{name: data}}}}], {TEMPLATE}}}}}
---
{{kind: Service, metadata: {{name: a}}}}"
    );
    let plan = plan(&[GROUP, &manifests]);
    let mut pods: Vec<_> =
        plan["scaleUps"][0]["nodes"].as_array().unwrap().iter().map(|it| it["pods"][0].as_str().unwrap()).collect();
    pods.sort_unstable();
    assert_eq!(pods, ["default/a-0", "default/a-job-0", "default/a-job-1"]);
}

#[test]
fn an_autoscaler_is_planned_at_its_minimum_or_its_maximum() {
    let app = format!(
        "{{kind: Deployment, metadata: {{name: web}}, spec: {{{TEMPLATE}}}}}
---
kind: HorizontalPodAutoscaler
metadata: {{name: web}}
spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: 2, maxReplicas: 6}}"
    );
    let least = run(&[GROUP, &app], &[]).out;
    assert!(least.contains("2 pending pods") && !least.contains("-0%"), "{least}");
    assert!(run(&[GROUP, &app], &["--replicas", "max"]).out.contains("6 pending pods"));
}

#[test]
fn cron_jobs_and_job_sets_make_pods_and_idle_hooks_do_not() {
    let job = format!("{{spec: {{parallelism: 2, {TEMPLATE}}}}}");
    let pods = |manifest: String| plan(&[GROUP, &manifest])["summary"]["pendingPods"].as_u64().unwrap();
    let cron_job = format!("{{kind: CronJob, metadata: {{name: a}}, spec: {{jobTemplate: {job}}}}}");
    assert_eq!(pods(cron_job.clone()), 2);
    let its_run = "{kind: Job, metadata: {name: a-1, ownerReferences: [{kind: CronJob, name: a}]}}";
    assert_eq!(pods(format!("{cron_job}\n---\n{its_run}")), 1);
    let parts = format!("[{{name: leader, template: {job}}}, {{name: worker, replicas: 3, template: {job}}}]");
    assert_eq!(pods(format!("{{kind: JobSet, metadata: {{name: a}}, spec: {{replicatedJobs: {parts}}}}}")), 8);
    for (hook, expected) in [("test", 0), ("pre-delete, post-delete", 0), ("pre-delete,pre-upgrade", 1)] {
        assert_eq!(
            pods(format!("{{kind: Pod, metadata: {{name: a, annotations: {{helm.sh/hook: '{hook}'}}}}}}")),
            expected
        );
    }
}

#[test]
fn what_is_not_planned_is_in_the_warnings() {
    let objects = format!(
        "{{kind: Rollout, metadata: {{name: web}}, spec: {{{TEMPLATE}}}}}
---
{{kind: HorizontalPodAutoscaler, metadata: {{name: web}}, spec: {{scaleTargetRef: {{kind: Rollout, name: web}}}}}}
---
{{kind: ServiceMonitor, metadata: {{name: web}}}}"
    );
    let plan = plan(&[GROUP, &objects]);
    let skipped = plan["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == "SkippedObject");
    let kinds: Vec<_> =
        skipped.map(|warning| warning["message"].as_str().unwrap().split(' ').next().unwrap()).collect();
    assert_eq!(kinds, ["HorizontalPodAutoscaler", "Rollout"]);
}

#[test]
fn a_directory_is_read_as_its_manifests() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert!(run(&[GROUP], &[path]).err.contains("has no .yaml, .yml or .json file"));
    std::fs::create_dir(folder.path().join("templates")).unwrap();
    for (name, content) in [
        ("templates/pod.YML", "{kind: Pod, metadata: {name: a}}"),
        ("templates/off.yaml", "---\n# Source: chart/templates/off.yaml\n"),
        ("empty.yaml", ""),
        ("._pod.yaml", "[broken"),
        ("NOTES.txt", "[broken"),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let run = run(&[GROUP], &[path]);
    assert!(run.code == 0 && run.out.contains("1 pending pod"), "{}", run.err);
}

#[test]
fn kubectl_get_all_counts_each_pod_once() {
    let all = format!(
        "kind: List
items:
  - {{kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 3, {TEMPLATE}}}}}
  - {{kind: ReplicaSet, metadata: {{name: web-5d, ownerReferences: [{{kind: Deployment, name: web}}]}}, spec: {{replicas: 3}}}}
  - kind: Pod
    metadata: {{name: web-5d-x, creationTimestamp: null, ownerReferences: [{{kind: ReplicaSet, name: web-5d, controller: true}}]}}
    spec: {{nodeName: n1}}"
    );
    assert_eq!(plan(&[GROUP, &all])["summary"]["pendingPods"], json!(2));
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let run = run(&[GROUP, r#"{"kind": "Pod", "metadata": {"name": "a\u001b[2J"}}"#], &[]);
    assert!(run.out.contains("a\\u{1b}[2J") && !run.out.contains('\u{1b}'), "{}", run.out);
}

#[test]
fn explain_says_why_each_group_lost() {
    let groups = "now: 2026-01-05T09:20:00Z
nodeGroups:
  - {name: chosen, maxSize: 9, priority: 1, hourlyCost: 1, template: &room {allocatable: {cpu: 4, memory: 16Gi}}}
  - {name: dear, maxSize: 9, priority: 1, hourlyCost: 2, template: *room}
  - {name: low, maxSize: 9, hourlyCost: 0.1, template: *room}
  - {name: failed, maxSize: 9, priority: 5, failure: {at: '2026-01-05T09:00:00Z'}, template: *room}
  - {name: full, maxSize: 0, template: *room}";
    let files = [groups, &format!("{{kind: Job, metadata: {{name: a, namespace: ci}}, spec: {{{TEMPLATE}}}}}")];
    let explained = run(&files, &["--explain", "ci/a-0"]).out;
    let verdicts =
        ["chosen (Chosen)", "dear (NoBetter)", "low (LowerPriority)", "failed (LastResort)", "MaxSizeReached"];
    assert!(verdicts.iter().all(|verdict| explained.contains(verdict)), "{explained}");
    assert!(run(&files, &["--explain", "a-0"]).err.contains("default/a-0 is not a pending pod; did you mean ci/a-0?"));
}

#[test]
fn completions_name_the_flags() {
    let output = Command::new(env!("CARGO_BIN_EXE_scaleplan")).args(["completions", "bash"]).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("--explain"));
}

#[test]
fn what_a_caller_knows_beyond_the_objects_reaches_the_plan() {
    let known = "missingNodeGroups: [gone]\nunreadableObjects: [{kind: PodDisruptionBudget, name: odd}]";
    let plan = plan(&[GROUP, known]);
    let codes: Vec<_> = plan["warnings"].as_array().unwrap().iter().map(|warning| &warning["code"]).collect();
    assert!(codes.contains(&&json!("NodeGroupNotFound")) && codes.contains(&&json!("UnreadableObject")), "{codes:?}");
}

#[test]
fn an_object_that_may_make_pods_fails_the_check_until_it_is_ignored() {
    let object = |api: &str, kind: &str| format!("apiVersion: {api}\nkind: {kind}\nmetadata: {{name: db}}");
    for (api, kind) in
        [("postgresql.cnpg.io/v1", "Cluster"), ("keda.sh/v1alpha1", "ScaledObject"), ("v1", "LimitRange")]
    {
        let files = [GROUP.to_owned(), object(api, kind)];
        let warned = run(&files, &[]);
        assert!(warned.code == 3 && warned.out.contains(&format!("SkippedObject: {kind} \"db\"")), "{}", warned.out);
        assert_eq!(run(&files, &["--ignore-kind", kind]).code, 0);
    }
    for (api, kind) in
        [("v1", "Endpoints"), ("gateway.networking.k8s.io/v1", "HTTPRoute"), ("cert-manager.io/v1", "Issuer")]
    {
        assert_eq!(run(&[GROUP.to_owned(), object(api, kind)], &[]).code, 0, "{kind}");
    }
}

#[test]
fn the_first_of_two_autoscalers_of_one_name_counts() {
    let web = format!("kind: Deployment\nmetadata: {{name: web}}\nspec: {{{TEMPLATE}}}");
    let scaler = |least: u32| {
        let spec = format!("{{scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: {least}}}");
        format!("kind: HorizontalPodAutoscaler\nmetadata: {{name: web}}\nspec: {spec}")
    };
    assert_eq!(plan(&[web, scaler(3), scaler(7)])["summary"]["pendingPods"], 3);
}

#[cfg(unix)]
#[test]
fn a_directory_s_links_are_followed_and_its_templates_refused() {
    let outer = tempfile::tempdir().unwrap();
    let inner = tempfile::tempdir().unwrap();
    std::fs::write(inner.path().join("pod.yaml"), "kind: Pod\nmetadata: {name: p}").unwrap();
    std::fs::write(inner.path().join("blank.yaml"), "\n").unwrap();
    std::os::unix::fs::symlink(inner.path(), outer.path().join("linked")).unwrap();
    let path = outer.path().to_str().unwrap();
    assert!(run(&[GROUP], &[path]).out.contains("1 pending pod"));
    for (name, command) in [("kustomization.yaml", "kubectl kustomize"), ("Chart.yaml", "helm template")] {
        std::fs::write(inner.path().join(name), "name: app").unwrap();
        assert!(run(&[GROUP], &[path]).err.contains(&format!("must be rendered first: {command} {path}/linked")));
    }
}

#[test]
fn snapshots_in_one_input_share_the_limit_on_memory() {
    let snapshot = |name: usize| {
        let spec = json!({"containers": vec![json!({}); 1000]});
        json!({"pods": [{"metadata": {"name": format!("p{name}")}, "replicas": 5000, "spec": spec}]}).to_string()
    };
    assert_eq!(plan(&[GROUP.into(), snapshot(0)])["summary"]["pendingPods"], 5000);
    let run = run(&[(0..40).map(snapshot).collect::<String>()], &[]);
    assert!(run.code == 1 && run.err.contains("limit of 256 MiB"), "{}", run.err);
}
