//! Resources as a few floating-point numbers, for judging how well things pack. The filters use exact amounts.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Index, Mul, Sub, SubAssign};

use crate::fit::Amounts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
    Accelerators,
    Storage,
    PodSlots,
}

impl Resource {
    pub const ALL: [Self; 5] = [Self::Cpu, Self::Memory, Self::Accelerators, Self::Storage, Self::PodSlots];

    /// A node's price is mostly for these.
    pub fn is_main(self) -> bool {
        matches!(self, Self::Cpu | Self::Memory | Self::Accelerators)
    }
}

/// A number for each [`Resource`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Size([f64; Resource::ALL.len()]);

impl Size {
    #[inline]
    pub fn of(amounts: &Amounts) -> Self {
        Self::from_fn(|resource| {
            let amount = match resource {
                Resource::Cpu => amounts.cpu(),
                Resource::Memory => amounts.memory(),
                Resource::Accelerators => amounts.accelerators(),
                Resource::Storage => amounts.storage(),
                Resource::PodSlots => amounts.pods(),
            };
            amount.max(0) as f64
        })
    }

    #[inline]
    pub fn from_fn(amount: impl FnMut(Resource) -> f64) -> Self {
        Self(Resource::ALL.map(amount))
    }

    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).all(|(needs, has)| needs <= has)
    }

    /// The sum of the amounts, each times its weight.
    #[inline]
    pub fn weighed(&self, weights: &Self) -> f64 {
        self.0.iter().zip(&weights.0).map(|(amount, weight)| amount * weight).sum()
    }

    pub fn largest(&self) -> f64 {
        self.0.into_iter().fold(f64::NEG_INFINITY, f64::max)
    }
}

impl Index<Resource> for Size {
    type Output = f64;

    #[inline]
    fn index(&self, resource: Resource) -> &f64 {
        &self.0[resource as usize]
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource] + other[resource])
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource] - other[resource])
    }
}

impl Mul<f64> for Size {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::from_fn(|resource| self[resource] * factor)
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Size {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
