//! The order in which nodes are to be used, whatever they cost.

/// How unwelcome it is to put a pod on a node. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    /// The node exists, or is on its way.
    PaidFor,
    /// A new node of a group at this level.
    New(Level),
    /// A node of a group at this level, whose current nodes cast doubt on whether it would take the pod.
    Doubtful(Level),
}

/// Groups are ordered by whether they failed lately, and then by priority. Equals share a level, and the best is 0.
pub type Level = u32;

impl Rank {
    /// How many ranks it is behind `best`, if there are that many levels.
    pub fn steps_behind(self, best: Self, levels: Level) -> u32 {
        let position = |rank| match rank {
            Self::PaidFor => 0,
            Self::New(level) => 1 + level,
            Self::Doubtful(level) => 1 + levels + level,
        };
        position(self).saturating_sub(position(best))
    }
}
