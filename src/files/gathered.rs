//! The snapshot so far, which holds each object and each group once.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::document::Part;
use crate::model::api::{NodeGroup, Options, Snapshot, limits};
use crate::model::k8s::{Object, Objects};
use crate::model::read::Allowance;

#[derive(Default)]
pub struct Gathered {
    pub snapshot: Snapshot,
    /// The objects that came again in a later file.
    pub repeated: Vec<String>,
    /// The file in which each object was last seen, by kind, namespace and name.
    seen: HashMap<String, usize>,
    files: usize,
}

impl Gathered {
    pub fn begin_file(&mut self) {
        self.files += 1;
    }

    pub fn keep<T: Object>(
        &mut self,
        part: &Part,
        object: Arc<T>,
        field: fn(&mut Snapshot) -> &mut Objects<T>,
    ) -> Result<()> {
        if self.is_first(part, T::KIND, object.id())? {
            field(&mut self.snapshot).push(object);
        }
        Ok(())
    }

    /// A manifest may repeat what a live snapshot holds. Within one file a repeat is a mistake.
    pub fn is_first(&mut self, part: &Part, kind: &str, (namespace, name): (&str, &str)) -> Result<bool> {
        let described = || format!("{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" });
        match self.seen.insert([kind, " ", namespace, "/", name].concat(), self.files) {
            None => Ok(true),
            Some(file) if file == self.files => Err(part.error("", format!("{} is defined twice", described()))),
            Some(_) => {
                self.repeated.push(described());
                Ok(false)
            }
        }
    }

    pub fn add_snapshot(&mut self, part: &Part, allowance: &mut Allowance) -> Result<()> {
        let more = Snapshot::from_json_within(&part.json, allowance)
            .map_err(|error| part.error(&error.pointer, error.message))?;
        more.validate().map_err(|error| part.error(&error.pointer, error.message))?;
        // Every field is named, so that a new one cannot be dropped here unnoticed.
        let Snapshot {
            now,
            state,
            results,
            options,
            node_groups,
            groups_read_at,
            pods,
            nodes,
            daemon_sets,
            namespaces,
            claims,
            volumes,
            storage_classes,
            csi_nodes,
            csi_drivers,
            storage_capacities,
            budgets,
            device_classes,
            slices,
            resource_claims,
            claim_templates,
            device_taint_rules,
            pod_groups,
            pod_templates,
            limit_ranges,
            runtime_classes,
            provisioning_requests,
            capacity_buffers,
            unreadable,
            missing_groups,
            explain,
            near_misses,
            former,
        } = more;
        if options != Options::default() {
            if self.snapshot.options != Options::default() && self.snapshot.options != options {
                return Err(part.error("/options", "an earlier document has other options; keep them in one place"));
            }
            self.snapshot.options = options;
        }
        self.snapshot.now = self.snapshot.now.max(now);
        if !state.is_empty() {
            if !self.snapshot.state.is_empty() && self.snapshot.state != state {
                return Err(part.error("/state", "an earlier document has another state; keep only one"));
            }
            self.snapshot.state = state;
        }
        self.snapshot.results.extend(results);
        self.snapshot.groups_read_at = self.snapshot.groups_read_at.max(groups_read_at);
        self.snapshot.former.extend(former);
        self.snapshot.unreadable.extend(unreadable);
        self.snapshot.missing_groups.extend(missing_groups);
        self.snapshot.explain.extend(explain);
        self.snapshot.near_misses.extend(near_misses);
        for (index, group) in node_groups.into_iter().enumerate() {
            self.add_group(part, &format!("/nodeGroups/{index}"), group)?;
        }
        self.seen.reserve(pods.len() + nodes.len());
        macro_rules! append {
            ($($field:ident),*) => {
                $($field.iter().cloned().try_for_each(|object| self.keep(part, object, |it| &mut it.$field))?;)*
            };
        }
        append!(pods, nodes, daemon_sets, namespaces, claims, volumes, storage_classes, csi_nodes, budgets);
        append!(csi_drivers, storage_capacities);
        append!(device_classes, slices, resource_claims, claim_templates, device_taint_rules);
        append!(pod_groups, pod_templates, limit_ranges, runtime_classes, provisioning_requests, capacity_buffers);
        Ok(())
    }

    pub fn add_group(&mut self, part: &Part, pointer: &str, group: NodeGroup) -> Result<()> {
        let groups = &mut self.snapshot.node_groups;
        let problem = if group.name.is_empty() {
            "a node group has no name".into()
        } else if groups.iter().any(|other| other.name == group.name) {
            format!("two node groups are named {:?}", group.name)
        } else if groups.len() == limits::GROUPS {
            format!("too many node groups; the limit is {}", limits::GROUPS)
        } else {
            groups.push(group);
            return Ok(());
        };
        Err(part.error(&format!("{pointer}/name"), problem))
    }
}
