//! Which classes of node to build a fleet from. Few, large and well-proportioned types hold up best in any order.

use super::problem::{Problem, Vector, vector};

/// Stranded pods are the awkward ones, and pack worse than their worth says.
pub const STRANDED_PREMIUM: f64 = 1.1;
const MOST_SINGLES: usize = 4;

/// The single classes that suit the pods best, and then all the larger classes together. `pods` is by demand.
pub fn palettes(problem: &Problem, pods: &[usize]) -> Vec<Vec<bool>> {
    let classes = &problem.classes;
    let usual_worth = problem.worth(pods) / pods.iter().sum::<usize>().max(1) as f64;
    let bound = |class: usize| {
        let (room, mut total, mut elsewhere) = (&classes[class].room, Vector::default(), 0.0);
        for (demand, left) in problem.demands.iter().zip(pods) {
            if demand.shape.traits.requests.fits_in(room) {
                total.iter_mut().zip(demand.vector).for_each(|(sum, needs)| *sum += needs * *left as f64);
            } else {
                elsewhere += STRANDED_PREMIUM * demand.worth * *left as f64;
            }
        }
        let nodes = total.iter().zip(vector(room)).map(|(total, room)| total / room.max(1.0)).fold(0.0, f64::max);
        // Each node ends with a gap too small for the next pod, so fewer and larger ones lose less.
        (nodes > 0.0).then(|| nodes.ceil() * (classes[class].cost + usual_worth / 2.0) + elsewhere)
    };
    let mut singles: Vec<_> = (0..classes.len()).filter_map(|class| Some((bound(class)?, class))).collect();
    singles.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut costs: Vec<_> = classes.iter().map(|class| class.cost).collect();
    costs.sort_by(f64::total_cmp);
    let singles = singles.into_iter().map(|(_, single)| (0..classes.len()).map(|class| class == single).collect());
    let larger = [2, 3].into_iter().filter_map(|quarter| costs.get(costs.len() * quarter / 4));
    let larger = larger.map(|least| classes.iter().map(|class| class.cost >= *least).collect());
    if classes.len() < 2 { Vec::new() } else { singles.take(MOST_SINGLES).chain(larger).collect() }
}
