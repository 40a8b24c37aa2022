//! Takes nodes away one after another, and finds their pods new places by the same filters as a scale-up.

use foldhash::HashMap;

use super::Stay;
use super::candidates::Candidate;
use crate::fit::{Amounts, Cluster, NodeId, Outlook, ShapeId};
use crate::model::api::KeptCode;
use crate::model::k8s::{Node, Object};
use crate::model::{Labels, Text};
use crate::planner::draft::Draft;
use crate::planner::problem::Problem;
use crate::planner::quota::{cores, gpus_of_kind};
use crate::planner::world::{Standing, World};

/// Nodes looked at, for all pods together. A cluster of 5,000 nodes needs a small part of it.
const MOST_STEPS: usize = 100_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Undecided,
    Receives,
    Removed,
}

type Measure = Box<dyn Fn(&Amounts, &Labels) -> i64>;

/// A total that the cluster must not fall below.
struct Floor {
    option: String,
    /// How far above it the cluster is.
    spare: i64,
    measure: Measure,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Seeker<'a> {
    Requests(&'a Amounts),
    Shape(ShapeId),
}

pub struct Simulation<'a> {
    world: &'a World<'a>,
    cluster: Cluster<'a>,
    /// Nodes that will stay come first, then the candidates that are least worth removing.
    destinations: Vec<NodeId>,
    roles: Vec<Role>,
    /// How many of the destinations are known to refuse. Room only shrinks, so they need not be asked again.
    passed: HashMap<Seeker<'a>, usize>,
    /// By group: how many members it can lose, and how many it has in each zone.
    spare: Vec<i64>,
    zone_sizes: Vec<HashMap<Option<&'a Text>, usize>>,
    floors: Vec<Floor>,
    steps: usize,
}

impl<'a> Simulation<'a> {
    pub fn new(problem: &Problem<'a>, draft: &Draft<'a>, candidates: &[Candidate]) -> Self {
        let world = problem.world;
        let mut is_candidate = vec![false; world.nodes.len()];
        candidates.iter().for_each(|candidate| is_candidate[candidate.node] = true);
        let nodes =
            (0..world.nodes.len()).filter(|node| !is_candidate[*node]).chain(candidates.iter().rev().map(|it| it.node));
        let (mut spare, mut zone_sizes) = (Vec::new(), Vec::new());
        for group in &world.groups {
            let staying = group.members.iter().filter(|it| !it.terminating && !it.node.is_some_and(Node::is_draining));
            spare.push(group.surplus());
            let mut sizes = HashMap::default();
            for member in staying {
                let mut zones = group.template.iter().flat_map(|it| &it.zones).filter_map(|zone| zone.name.as_ref());
                let zone =
                    member.node.and_then(|node| node.zone()).or_else(|| zones.find(|zone| member.is_in_zone(zone)));
                *sizes.entry(zone).or_default() += 1;
            }
            zone_sizes.push(sizes);
        }
        Self {
            world,
            cluster: draft.cluster.clone(),
            destinations: nodes.filter(|node| world.nodes[*node].standing == Standing::Open).collect(),
            roles: vec![Role::Undecided; world.nodes.len()],
            passed: HashMap::default(),
            spare,
            zone_sizes,
            floors: floors(world),
            steps: 0,
        }
    }

    /// A candidate outside its group's fullest zone is asked again once others have gone.
    pub fn remove_all<'c>(mut self, candidates: &'c [Candidate<'a>]) -> Vec<(&'c Candidate<'a>, Result<(), Stay>)> {
        let (mut waiting, mut verdicts): (Vec<_>, _) = (candidates.iter().collect(), Vec::new());
        loop {
            let before = waiting.len();
            waiting.retain(|candidate| {
                let must_wait = self.upsets_zones(candidate);
                verdicts.extend((!must_wait).then(|| (*candidate, self.remove(candidate).map(drop))));
                must_wait
            });
            if waiting.len() == before {
                verdicts.extend(waiting.into_iter().map(|candidate| (candidate, self.remove(candidate).map(drop))));
                return verdicts;
            }
        }
    }

    fn upsets_zones(&self, candidate: &Candidate) -> bool {
        let (sizes, zone) = (&self.zone_sizes[candidate.group], self.world.nodes[candidate.node].node.zone());
        self.world.groups[candidate.group].spec.scale_down.rebalances_zones && sizes.get(&zone) < sizes.values().max()
    }

    /// Returns the new node of each of the candidate's pods. A node that must stay is left as it was.
    pub fn remove(&mut self, candidate: &Candidate<'a>) -> Result<Vec<NodeId>, Stay> {
        let (group, node) = (&self.world.groups[candidate.group], self.world.nodes[candidate.node].node);
        let size = Amounts::of(node.capacity());
        let share = |floor: &Floor| if node.is_ready() { (floor.measure)(&size, &node.metadata.labels) } else { 0 };
        if self.roles[candidate.node] == Role::Receives {
            return Err((KeptCode::ReceivesPods, "it takes the pods of nodes that go before it".into()));
        }
        if self.spare[candidate.group] <= 0 {
            return Err((
                KeptCode::NodeGroupMinSizeReached,
                format!("its group would fall below its minimum of {}", group.spec.min_size),
            ));
        }
        if let Some(floor) = self.floors.iter().find(|floor| share(floor) > floor.spare.max(0)) {
            return Err((KeptCode::ClusterMinimumReached, format!("the cluster would fall below {}", floor.option)));
        }
        if self.upsets_zones(candidate) {
            return Err((
                KeptCode::ZoneBalance,
                "its zone is not the group's fullest, and the cloud would even that out by itself".into(),
            ));
        }
        if self.steps > MOST_STEPS {
            return Err((KeptCode::NotJudged, "the search had used all its steps".into()));
        }
        let places = self.move_pods(candidate)?;
        places.iter().for_each(|node| self.roles[*node] = Role::Receives);
        self.spare[candidate.group] -= 1;
        self.zone_sizes[candidate.group].entry(node.zone()).and_modify(|size| *size -= 1);
        self.floors.iter_mut().for_each(|floor| floor.spare = floor.spare.saturating_sub(share(floor)));
        Ok(places)
    }

    /// The node itself stays, empty: it is still a spread domain when its pods' replacements are scheduled.
    fn move_pods(&mut self, candidate: &Candidate<'a>) -> Result<Vec<NodeId>, Stay> {
        self.roles[candidate.node] = Role::Removed;
        candidate.pods.iter().for_each(|(_, shape)| self.cluster.unplace(candidate.node, *shape));
        let successors: Vec<_> = candidate.pods.iter().map(|(pod, shape)| self.world.successor(pod, *shape)).collect();
        let (mut places, mut undo) = (vec![None; candidate.pods.len()], Vec::new());
        // The second turn is for pods whose affinity or spread needed the others to go first.
        for turn in 0..2 {
            for (shape, place) in successors.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                if turn == 0 || self.world.rules.shape(*shape).depends_on_order() {
                    *place = self.find_place(*shape, &mut undo);
                    place.iter().for_each(|node| self.cluster.place(*node, *shape));
                }
            }
        }
        let Some(stuck) = places.iter().position(Option::is_none) else {
            return Ok(places.into_iter().flatten().collect());
        };
        for (shape, place) in successors.iter().zip(places) {
            place.iter().for_each(|node| self.cluster.unplace(*node, *shape));
        }
        candidate.pods.iter().for_each(|(_, shape)| self.cluster.place(candidate.node, *shape));
        self.passed.extend(undo.into_iter().rev());
        self.roles[candidate.node] = Role::Undecided;
        Err((KeptCode::NoPlaceToMovePods, format!("no other node can take pod {}", candidate.pods[stuck].0.key())))
    }

    fn find_place(&mut self, id: ShapeId, undo: &mut Vec<(Seeker<'a>, usize)>) -> Option<NodeId> {
        let shape = self.world.rules.shape(id);
        if shape.traits.is_hopeless() {
            return None;
        }
        let (cluster, roles, exact) = (&self.cluster, &self.roles, Outlook::default());
        let mut seek = |seeker: Seeker<'a>, from: usize, accepts: &dyn Fn(NodeId) -> bool| {
            let passed = self.passed.entry(seeker).or_default();
            let from = from.max(*passed);
            let skipped = self.destinations[from..]
                .iter()
                .take_while(|it| roles[**it] == Role::Removed || !accepts(**it))
                .count();
            self.steps += skipped;
            undo.push((seeker, std::mem::replace(passed, from + skipped)));
            from + skipped
        };
        let roomy =
            seek(Seeker::Requests(&shape.traits.requests), 0, &|node| cluster.could_hold(node, &shape.traits.requests));
        let suits =
            |node| cluster.has_room(node, &shape.traits) && cluster.blueprint(node).machine.suits(&shape.traits);
        let suitable = seek(Seeker::Shape(id), roomy, &suits);
        let mut rest = self.destinations[suitable..].iter().copied().inspect(|_| self.steps += 1);
        rest.find(|node| roles[*node] != Role::Removed && cluster.fits(*node, shape, &exact))
    }
}

fn floors(world: &World) -> Vec<Floor> {
    let options = &world.snapshot.options.scale_down;
    let mut floors = Vec::new();
    let mut add = |option: String, least: i64, measure: Measure| {
        if least > 0 {
            let nodes = world.snapshot.nodes.each().filter(|node| node.is_ready() && !node.is_draining());
            let total =
                nodes.map(|it| measure(&Amounts::of(it.capacity()), &it.metadata.labels)).fold(0, i64::saturating_add);
            floors.push(Floor { option, spare: total - least, measure });
        }
    };
    add("minCoresTotal".into(), options.min_cores_total.into(), Box::new(|size, _| cores(size)));
    add("minMemoryTotal".into(), options.min_memory_total.units(), Box::new(|size, _| size.memory()));
    for (kind, least) in options.min_gpus_by_type.entries() {
        add(format!("minGpusByType[{kind}]"), least, Box::new(move |size, labels| gpus_of_kind(&kind, size, labels)));
    }
    floors
}
