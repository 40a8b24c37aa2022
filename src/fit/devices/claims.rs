//! Finds each pod's resource claims, and works out what they need.

use foldhash::{HashMap, HashSet};

use super::device_set::DeviceSet;
use super::needs::{Claim, DeviceNeeds, MOST_CONSUMERS, MOST_DEVICES, Request};
use super::pools::{Pool, Pools};
use super::rules::DeviceRules;
use super::selectors::{Selectors, Verdict};
use crate::model::Text;
use crate::model::api::Snapshot;
use crate::model::k8s::{
    AllocatedDevice, AllocationMode, CelSelector, DeviceClaim, DeviceClass, DeviceSelector, ExactRequest, Object, Pod,
    PodClaim, PodSpec, ResourceClaim, ResourceClaimTemplate,
};

/// A request for this prefix and a class's name is one for that many of the class's devices.
const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
/// The allocator takes a frame of the stack for each. No real node has that many for one pod.
const MOST_DEVICES_OF_A_POD: usize = 8 * MOST_DEVICES;

/// The namespace and the name.
type Id<'a> = (&'a str, &'a str);
/// Why no node would help, and what to do about it.
type Unavailable = (Text, &'static str);

#[derive(Default)]
pub struct Claims<'a> {
    classes: HashMap<&'a str, &'a DeviceClass>,
    claims: HashMap<Id<'a>, &'a ResourceClaim>,
    templates: HashMap<Id<'a>, &'a ResourceClaimTemplate>,
    unreadable: HashSet<(&'a str, Id<'a>)>,
    /// The claims that one pod has to itself.
    private: HashSet<Id<'a>>,
    /// The devices of the network, and the shareable ones of nodes. Pods with these may not use up a node's devices.
    not_exclusive: [DeviceSet; 2],
    rules: DeviceRules,
}

impl<'a> Claims<'a> {
    pub fn new(snapshot: &'a Snapshot, pools: &Pools) -> Self {
        if snapshot.device_classes.is_empty() {
            return Self::default();
        }
        let unreadable =
            snapshot.unreadable.iter().map(|it| (it.kind.as_str(), (it.namespace.as_str(), it.name.as_str())));
        let mut claims = Self {
            classes: snapshot.device_classes.each().map(|class| (class.id().1, class)).collect(),
            claims: snapshot.resource_claims.each().map(|claim| (claim.id(), claim)).collect(),
            templates: snapshot.claim_templates.each().map(|template| (template.id(), template)).collect(),
            unreadable: unreadable.collect(),
            not_exclusive: [DeviceSet::new(pools.network.clone()), DeviceSet::new(shareable(snapshot))],
            ..Self::default()
        };
        claims.rules.selectors = Selectors::new(snapshot);
        claims.rules.network = DeviceSet::new(pools.network.clone());
        claims.find_private(snapshot);
        for claim in snapshot.resource_claims.each().filter(|claim| !claims.private.contains(&claim.id())) {
            for device in claim.held_devices() {
                let pool = (device.driver.clone(), device.pool.clone());
                claims.rules.reserved.entry(pool).or_default().push(device.clone());
            }
        }
        claims.add_extended_resources(snapshot);
        claims
    }

    pub fn into_rules(self) -> DeviceRules {
        self.rules
    }

    fn find_private(&mut self, snapshot: &'a Snapshot) {
        let mut users = HashMap::<Id, Option<&Pod>>::default();
        for pod in snapshot.pods.each().filter(|pod| !pod.is_finished()) {
            for name in pod.resource_claim_names() {
                let only = Some(pod).filter(|_| pod.copies() == 1);
                users.entry((pod.id().0, name)).and_modify(|user| *user = None).or_insert(only);
            }
        }
        let is_private = |id: &Id, pod: &Pod| {
            let mut consumers = self.claims.get(id).into_iter().flat_map(|claim| &claim.status.reserved_for);
            // One that is reserved for a pending pod is being bound, whether or not that pod is planned for.
            consumers.all(|it| {
                pod.is_bound() && it.name == pod.metadata.name && ["", "pods"].contains(&it.resource.as_str())
            })
        };
        let private = users.into_iter().filter(|(id, user)| user.is_some_and(|pod| is_private(id, pod)));
        self.private = private.map(|(id, _)| id).collect();
    }

    fn add_extended_resources(&mut self, snapshot: &'a Snapshot) {
        // Of the classes that name one resource, the newest wins.
        let mut classes: Vec<_> = snapshot.device_classes.each().collect();
        classes.sort_unstable_by_key(|it| (std::cmp::Reverse(it.metadata.created), &it.metadata.name));
        let containers = snapshot.pods.each().flat_map(|pod| pod.spec.all_containers());
        let resources = containers.flat_map(|it| it.resources.requests.keys().chain(it.resources.limits.keys()));
        let named: HashSet<_> = resources.filter_map(|name| name.strip_prefix(CLASS_RESOURCE_PREFIX)).collect();
        for class in classes {
            let name = &class.metadata.name;
            let implicit = named.contains(name.as_str()).then(|| format!("{CLASS_RESOURCE_PREFIX}{name}").into());
            for resource in implicit.into_iter().chain([class.spec.extended_resource.clone()]) {
                if !resource.is_empty() && self.rules.class_resources.iter().all(|(other, _)| *other != resource) {
                    self.rules.class_resources.push((resource, self.rules.selectors.add(&class.spec.selectors)));
                }
            }
        }
        for driver in snapshot.node_groups.iter().flat_map(|group| &group.template.devices).map(|it| &it.driver) {
            let cel = CelSelector { expression: format!("device.driver == {:?}", driver.as_str()).into() };
            self.rules.of_driver.insert(driver.clone(), self.rules.selectors.add([&DeviceSelector { cel }]));
        }
    }

    /// Of a bound pod, which needs nothing more.
    pub fn held_by(&self, pod: &Pod) -> Option<Box<DeviceNeeds>> {
        let ids = pod.resource_claim_names().map(|name| (pod.id().0, name.as_str()));
        let claims = ids.filter(|id| self.private.contains(id)).filter_map(|id| self.claims.get(&id));
        let held: Vec<_> = claims.flat_map(|claim| claim.held_devices()).cloned().collect();
        (!held.is_empty()).then(|| Box::new(DeviceNeeds { held, ..DeviceNeeds::default() }))
    }

    /// Of a pod that is to be placed. `made` are the claims that were made for it from templates.
    pub fn needs(&mut self, namespace: &str, spec: &PodSpec, made: &[PodClaim]) -> Option<Box<DeviceNeeds>> {
        if spec.resource_claims.is_empty() {
            return None;
        }
        if self.classes.is_empty() {
            let remedy = "Install the devices' driver, and check that scaleplan may read resource.k8s.io.";
            return Some(DeviceNeeds::unavailable(
                "it has resource claims, but no DeviceClass is known".into(),
                remedy,
            ));
        }
        let mut needs = DeviceNeeds::default();
        let added = spec.resource_claims.iter().try_for_each(|entry| self.add(&mut needs, namespace, entry, made));
        let counts = needs.claims.iter().flat_map(|claim| &claim.requests).map(|alternatives| {
            alternatives.iter().map(|request| request.count.unwrap_or(1).min(MOST_DEVICES)).max().unwrap_or(0)
        });
        let too_many = (counts.sum::<usize>() > MOST_DEVICES_OF_A_POD)
            .then(|| (format!("its claims ask for over {MOST_DEVICES_OF_A_POD} devices").into(), "Ask for fewer."));
        Some(
            added
                .err()
                .or(too_many)
                .map_or(Box::new(needs), |(problem, remedy)| DeviceNeeds::unavailable(problem, remedy)),
        )
    }

    fn add(
        &mut self,
        needs: &mut DeviceNeeds,
        namespace: &str,
        entry: &PodClaim,
        made: &[PodClaim],
    ) -> Result<(), Unavailable> {
        let made = made.iter().find(|status| status.name == entry.name);
        let name = match made {
            Some(status) if status.claim.is_empty() => return Ok(()),
            // The watch can show the pod's status before its claim.
            Some(status) if self.claims.contains_key(&(namespace, status.claim.as_str())) => &status.claim,
            _ if entry.claim.is_empty() => {
                let template = self.find(|it| &it.templates, (namespace, &entry.template))?;
                needs.claims.push(self.claim(&entry.name, &template.spec.spec.devices, None)?);
                return Ok(());
            }
            _ => &entry.claim,
        };
        let claim = self.find(|it| &it.claims, (namespace, name))?;
        let is_private = self.private.contains(&claim.id());
        if claim.metadata.deleted.is_some() {
            return Err((format!("its ResourceClaim {name:?} is being deleted").into(), "Make the claim again."));
        }
        // The scheduler frees a claim that no other pod has, if that helps.
        match claim.status.allocation.as_ref().filter(|_| !is_private) {
            Some(_) if claim.status.reserved_for.len() >= MOST_CONSUMERS => {
                let problem = format!("its ResourceClaim {name:?} is shared by {MOST_CONSUMERS} pods already");
                return Err((problem.into(), "Give further pods another claim."));
            }
            Some(allocation) => needs.places.extend(allocation.node_selector.clone().map(|it| (name.clone(), it))),
            None => {
                let shared_as = (!is_private).then(|| claim.key().into());
                if shared_as.is_none() || needs.claims.iter().all(|other| other.shared_as != shared_as) {
                    needs.claims.push(self.claim(&entry.name, &claim.spec.devices, shared_as)?);
                }
            }
        }
        Ok(())
    }

    fn find<T: Object>(&self, among: impl Fn(&Self) -> &HashMap<Id<'a>, &'a T>, id: Id) -> Result<&'a T, Unavailable> {
        let found = among(self).get(&id).copied();
        if self.unreadable.contains(&(T::KIND, id)) {
            return Err((format!("its {} {:?} cannot be read", T::KIND, id.1).into(), "Correct it."));
        }
        found.ok_or_else(|| {
            (format!("its {} {:?} does not exist", T::KIND, id.1).into(), "Create it, or correct the name.")
        })
    }

    fn claim(&mut self, name: &Text, spec: &DeviceClaim, shared_as: Option<Text>) -> Result<Claim, Unavailable> {
        let mut requests = Vec::new();
        for request in &spec.requests {
            let exact = request.exactly.iter().map(|it| (request.name.clone(), it));
            let alternatives =
                request.first_available.iter().map(|it| (format!("{}/{}", request.name, it.name).into(), it));
            let all =
                exact.chain(alternatives).map(|(name, it)| self.request(name, it)).collect::<Result<Vec<_>, _>>()?;
            if all.is_empty() {
                let problem = format!("its request {:?} has neither exactly nor firstAvailable", request.name);
                return Err((problem.into(), "Write the claim for resource.k8s.io/v1."));
            }
            requests.push(all);
        }
        Ok(Claim { name: name.clone(), shared_as, requests, constraints: spec.constraints.clone() })
    }

    fn request(&mut self, name: Text, request: &ExactRequest) -> Result<Request, Unavailable> {
        let Some(class) = self.classes.get(request.class.as_str()) else {
            let problem =
                format!("its request {name:?} names the DeviceClass {:?}, which does not exist", request.class);
            return Err((problem.into(), "Install the driver, or correct the name."));
        };
        if let AllocationMode::Other(mode) = &request.mode {
            return Err((
                format!("its request {name:?} has the allocationMode {mode:?}").into(),
                "Use ExactCount or All.",
            ));
        }
        Ok(Request {
            name,
            class: request.class.clone(),
            selection: self.rules.selectors.add(class.spec.selectors.iter().chain(&request.selectors)),
            class_selectors: class.spec.selectors.len(),
            count: (request.mode != AllocationMode::All).then_some(request.count.max(1) as usize),
            admin_access: request.admin_access,
            tolerations: request.tolerations.clone(),
            capacity: request.capacity.requests.clone(),
        })
    }

    /// At least so many of a node's own devices go to the pod alone. `pools` are those of a bound pod's node.
    pub fn exclusive_devices(&self, needs: &DeviceNeeds, pools: &[Pool]) -> usize {
        let is_exclusive = |held: &&AllocatedDevice| {
            let pool = pools.iter().filter(|pool| pool.driver == held.driver && pool.name == held.pool);
            pool.flat_map(|pool| &pool.devices).any(|device| device.name == held.device && !device.is_shareable)
        };
        let of_request = |request: &Request| {
            let matches_in =
                |set: &DeviceSet| set.verdicts(&self.rules.selectors, request.selection).contains(&Verdict::Matches);
            if request.admin_access || self.not_exclusive.iter().any(matches_in) {
                0
            } else {
                request.count.unwrap_or(1)
            }
        };
        let requests = needs.claims.iter().filter(|claim| claim.shared_as.is_none()).flat_map(|claim| &claim.requests);
        let asked = requests.filter_map(|alternatives| alternatives.iter().map(of_request).min());
        needs.held.iter().filter(is_exclusive).count() + asked.sum::<usize>()
    }
}

fn shareable(snapshot: &Snapshot) -> Vec<Pool> {
    let pools = snapshot.slices.each().map(|slice| Pool {
        driver: slice.spec.driver.clone(),
        devices: slice.spec.devices.iter().filter(|device| device.is_shareable).cloned().collect(),
        ..Pool::default()
    });
    pools.filter(|pool| !pool.devices.is_empty()).collect()
}
