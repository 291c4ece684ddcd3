//! The host's memory, as this process may use it.

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct HostMemory {
    pub(super) total: u64,
    pub(super) available: u64,
    pub(super) used: u64,
}

impl HostMemory {
    /// The same host, seen from a control group that holds `resident` of its `limit` bytes.
    ///
    /// The group's page cache counts as available: it fills with model weights, and the kernel
    /// takes it back before it kills anything.
    fn within(self, limit: u64, resident: u64) -> Self {
        if limit >= self.total {
            return self;
        }
        let available = limit.saturating_sub(resident).min(self.available);
        Self { total: limit, available, used: resident }
    }
}

pub(super) struct HostProbe(System);

impl HostProbe {
    pub(super) fn new() -> Result<Self, sysinfo::Error> {
        let mut system = System::new()?;
        let this = [sysinfo::get_current_pid()?];
        let nothing = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&this), false, nothing);
        Ok(Self(system))
    }

    pub(super) fn sample(&mut self) -> HostMemory {
        let system = &mut self.0;
        system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let host = HostMemory {
            total: system.total_memory(),
            available: system.available_memory(),
            used: system.used_memory(),
        };
        // This process is the only one listed. `System::cgroup_limits` would read the root group.
        let group = system.processes().values().find_map(Process::cgroup_limits);
        group.map_or(host, |group| host.within(group.total_memory, group.rss))
    }
}

#[cfg(test)]
mod tests {
    use super::HostMemory;

    #[test]
    fn a_container_limit_replaces_the_host_total() {
        let host = HostMemory { total: 100, available: 30, used: 70 };
        assert_eq!(host.within(100, 5), host);
        assert_eq!(host.within(16, 5), HostMemory { total: 16, available: 11, used: 5 });
        assert_eq!(host.within(64, 5).available, 30, "the host runs out first");
    }
}
