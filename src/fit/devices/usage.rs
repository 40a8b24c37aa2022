//! How much of a set of devices is allocated.

use super::device_set::{DeviceSet, Share, StockId};

#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// By device: how many allocations have it. Those past the end have none.
    users: Vec<i32>,
    /// By stock, likewise.
    used: Vec<i128>,
}

impl Usage {
    pub fn of<'s>(set: &DeviceSet, shares: impl IntoIterator<Item = &'s Share>) -> Self {
        let mut usage = Self::default();
        shares.into_iter().for_each(|share| usage.take(set, share));
        usage
    }

    pub fn is_in_use(&self, device: usize) -> bool {
        self.users.get(device).is_some_and(|users| *users > 0)
    }

    pub fn used(&self, stock: StockId) -> i128 {
        self.used.get(stock).copied().unwrap_or(0)
    }

    pub fn take(&mut self, set: &DeviceSet, share: &Share) {
        self.change(set, share, 1);
    }

    pub fn release(&mut self, set: &DeviceSet, share: &Share) {
        self.change(set, share, -1);
    }

    fn change(&mut self, set: &DeviceSet, share: &Share, by: i32) {
        let was_in_use = self.is_in_use(share.device);
        self.users.resize(set.len(), 0);
        self.users[share.device] += by;
        // A device draws on the counters once, however many share it.
        let draws = if was_in_use == self.is_in_use(share.device) { &[][..] } else { set.get(share.device).draws };
        for &(stock, amount) in draws.iter().chain(&share.amounts) {
            self.used.resize(self.used.len().max(stock + 1), 0);
            self.used[stock] += i128::from(amount) * i128::from(by);
        }
    }
}
