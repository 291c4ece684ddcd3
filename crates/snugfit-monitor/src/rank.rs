//! A process's place among the workers of a server.

/// Which worker this process is. The default, all zeros, suits a single process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Rank {
    /// Its index among the workers of one copy of the model.
    pub worker: u32,
    /// The index of that copy.
    pub data_parallel: u32,
    /// Its index on its node. Only index 0 logs routine messages.
    pub local: u32,
}

impl Rank {
    pub(crate) fn logs(self) -> bool {
        self.local == 0
    }
}
