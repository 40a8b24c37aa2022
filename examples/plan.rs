use scaleplan::Snapshot;
use scaleplan::model::Time;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = r#"{
        "nodeGroups": [{"name": "web", "maxSize": 2, "template": {"allocatable": {"cpu": 4, "memory": "16Gi"}}}],
        "pods": [{"metadata": {"name": "api"}, "replicas": 5,
                  "spec": {"containers": [{"resources": {"requests": {"cpu": 2}}}]}}]
    }"#;
    let mut snapshot = Snapshot::from_json(json)?;
    snapshot.now = Some(Time::now());

    let plan = scaleplan::plan(&snapshot)?;
    for scale_up in &plan.scale_ups {
        println!("grow {} from {} to {}", scale_up.node_group, scale_up.from, scale_up.to);
    }
    for rejection in &plan.rejections {
        println!("{}: {}", rejection.pods.join(", "), rejection.message);
    }
    assert_eq!((plan.summary.added_nodes, plan.summary.rejected_pods), (2, 1));
    Ok(())
}
