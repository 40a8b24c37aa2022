//! Resources as the scheduler counts them: CPU in millicores, the rest in whole units.

use crate::model::k8s::well_known::{CPU, GpuUnit, MEMORY, PODS, STORAGE, is_accelerator, is_extended_resource};
use crate::model::{Quantity, ResourceList, Text};

/// Not a resource of Kubernetes: a node's own devices, and the least of them that a pod's claims take. It lets the solver
/// weigh such pods, and pass over full nodes, as it does for other resources. Which devices a pod gets is decided apart.
pub const DEVICES: &str = "devices";

const BASIC: [&str; 4] = [CPU, MEMORY, STORAGE, PODS];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    basic: [i64; 4],
    /// Sorted by name.
    other: Vec<(Text, i64)>,
}

impl Amounts {
    /// The scheduler drops any other name.
    pub fn counts(name: &str) -> bool {
        BASIC.contains(&name)
            || is_extended_resource(name)
            || name.starts_with("hugepages-")
            || name.starts_with("attachable-volumes-")
    }

    pub fn of(list: &ResourceList) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in list.iter().filter(|(name, _)| Self::counts(name)) {
            amounts.set_quantity(name, *quantity);
        }
        amounts
    }

    pub fn quantity(name: &str, amount: i64) -> Quantity {
        if name == CPU { Quantity::from_millis(amount) } else { Quantity::from_units(amount) }
    }

    pub fn to_list(&self) -> ResourceList {
        self.iter().map(|(name, amount)| (name, Self::quantity(name, amount))).collect()
    }

    pub fn set_quantity(&mut self, name: &str, quantity: Quantity) {
        let amount = if name == CPU { quantity.millis() } else { quantity.units() };
        if amount != 0 {
            *self.entry(name) = amount;
        }
    }

    pub fn cpu(&self) -> i64 {
        self.basic[0]
    }

    pub fn memory(&self) -> i64 {
        self.basic[1]
    }

    pub fn storage(&self) -> i64 {
        self.basic[2]
    }

    pub fn pods(&self) -> i64 {
        self.basic[3]
    }

    /// In the units in which they are requested, so a slice of a GPU counts as one.
    pub fn accelerators(&self) -> i64 {
        let counted = self.other.iter().filter(|(name, _)| is_accelerator(name) || name == DEVICES);
        counted.fold(0, |sum, (_, count)| count.saturating_add(sum))
    }

    fn gpu_units(&self) -> impl Iterator<Item = (GpuUnit, i64)> {
        self.extended().filter_map(|(name, count)| Some((GpuUnit::of(name)?, *count)))
    }

    /// All GPUs in slices. A share of one counts as a slice.
    pub fn gpu_slices(&self) -> i64 {
        let slices = self.gpu_units().map(|(unit, count)| match unit {
            GpuUnit::Whole => count.saturating_mul(GpuUnit::SLICES),
            GpuUnit::Slices(slices) => count.saturating_mul(slices),
            GpuUnit::Share => count,
        });
        slices.fold(0, i64::saturating_add)
    }

    /// The fewest cards that a node with these amounts can have. A declaration may name the same cards whole and split.
    pub fn gpus(&self) -> i64 {
        let mut whole = 0_i64;
        let mut slices = 0_i64;
        for (unit, count) in self.gpu_units() {
            match unit {
                GpuUnit::Whole => whole = whole.saturating_add(count),
                GpuUnit::Slices(each) => slices = slices.saturating_add(count.saturating_mul(each)),
                GpuUnit::Share => slices = slices.saturating_add(1),
            }
        }
        whole.max(slices.saturating_add(GpuUnit::SLICES - 1) / GpuUnit::SLICES)
    }

    /// GPUs and other accelerators, as the cards that are paid for.
    pub fn accelerator_cards(&self) -> i64 {
        let others = self.extended().filter(|(name, _)| is_accelerator(name) && GpuUnit::of(name).is_none());
        others.fold(self.gpus(), |sum, (_, count)| sum.saturating_add(*count))
    }

    pub fn get(&self, name: &str) -> i64 {
        match BASIC.iter().position(|basic| *basic == name) {
            Some(index) => self.basic[index],
            None => self.get_other(name),
        }
    }

    fn get_other(&self, name: &str) -> i64 {
        self.position(name).map_or(0, |index| self.other[index].1)
    }

    /// Where the name is among the others, or would be.
    fn position(&self, name: &str) -> Result<usize, usize> {
        self.other.binary_search_by(|entry| entry.0.as_str().cmp(name))
    }

    fn entry(&mut self, name: &str) -> &mut i64 {
        if let Some(index) = BASIC.iter().position(|basic| *basic == name) {
            return &mut self.basic[index];
        }
        let index = self.position(name).unwrap_or_else(|index| {
            self.other.insert(index, (name.into(), 0));
            index
        });
        &mut self.other[index].1
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> + Clone {
        let other = self.other.iter().map(|(name, amount)| (name.as_str(), *amount));
        BASIC.into_iter().zip(self.basic).chain(other).filter(|(_, amount)| *amount != 0)
    }

    pub fn extended(&self) -> impl Iterator<Item = &(Text, i64)> {
        self.other.iter().filter(|(name, amount)| *amount > 0 && is_extended_resource(name))
    }

    /// Only what is requested above zero has to be there: a node short of one resource still takes other pods.
    #[inline]
    pub fn fits_in(&self, free: &Self) -> bool {
        self.basic.iter().zip(&free.basic).all(|(needs, has)| *needs <= 0 || needs <= has)
            && self.other.iter().all(|(name, needs)| *needs <= 0 || *needs <= free.get_other(name))
    }

    #[inline]
    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (mine, theirs) in self.basic.iter_mut().zip(other.basic) {
            *mine = operation(*mine, theirs);
        }
        for (name, theirs) in &other.other {
            let mine = self.entry(name);
            *mine = operation(*mine, *theirs);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Lowers each resource to the smaller of the two amounts.
    pub fn lower_to(&mut self, other: &Self) {
        for (mine, theirs) in self.basic.iter_mut().zip(other.basic) {
            *mine = theirs.min(*mine);
        }
        self.other.retain_mut(|(name, mine)| {
            *mine = other.get_other(name).min(*mine);
            *mine > 0
        });
    }

    /// How many times this fits in `free`.
    pub fn copies_in(&self, free: &Self) -> i64 {
        self.iter().map(|(name, needs)| free.get(name).max(0) / needs.max(1)).min().unwrap_or(0)
    }
}
