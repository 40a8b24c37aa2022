//! Counts by topology domain, kept up to date as pods and nodes come and go.

use foldhash::HashMap;

/// One value of one topology key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Domain(u32);

// The two kinds take even and odd numbers, so that both stay small enough to be indices.
impl Domain {
    /// The `index`th value that nodes have for the key.
    pub fn shared(index: usize) -> Self {
        Self(2 * index as u32)
    }

    /// The domain of a new node that is one by itself.
    pub fn of_node(node: usize) -> Self {
        Self(2 * node as u32 + 1)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Pods or nodes in each domain, with the smallest count at hand.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Holds no zeros.
    counts: HashMap<Domain, u32>,
    /// How many domains have each count. Kept only for spread, which alone asks for the smallest.
    domains_at: Vec<u32>,
    smallest: usize,
    total: u32,
}

impl Tally {
    pub fn with_smallest() -> Self {
        Self { domains_at: vec![0], ..Self::default() }
    }

    #[inline]
    pub fn get(&self, domain: Domain) -> u32 {
        self.counts.get(&domain).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u32 {
        self.total
    }

    pub fn occupied_domains(&self) -> usize {
        self.counts.len()
    }

    /// The occupied domains with their counts, in no order.
    pub fn entries(&self) -> impl Iterator<Item = (Domain, u32)> {
        self.counts.iter().map(|(domain, count)| (*domain, *count))
    }

    /// Among the occupied domains.
    pub fn smallest(&self) -> u32 {
        self.smallest as u32
    }

    pub fn add(&mut self, domain: Domain) {
        let count = self.counts.entry(domain).or_insert(0);
        *count += 1;
        self.total += 1;
        let now = *count as usize;
        self.moved(now - 1, now);
    }

    pub fn remove(&mut self, domain: Domain) {
        let Some(count) = self.counts.get_mut(&domain) else { return };
        *count -= 1;
        self.total -= 1;
        let now = *count as usize;
        if now == 0 {
            self.counts.remove(&domain);
        }
        self.moved(now + 1, now);
    }

    fn moved(&mut self, from: usize, to: usize) {
        if self.domains_at.is_empty() {
            return;
        }
        if to == self.domains_at.len() {
            self.domains_at.push(0);
        }
        if from > 0 {
            self.domains_at[from] -= 1;
        }
        if to > 0 {
            self.domains_at[to] += 1;
        }
        let start = if to > 0 { self.smallest.min(to) } else { self.smallest };
        self.smallest = (start..self.domains_at.len()).find(|count| self.domains_at[*count] > 0).unwrap_or(0);
    }
}
