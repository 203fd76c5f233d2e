//! What the operating system lets this process have.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The least of the machine's memory, the cgroup's and the process's own limits, in bytes.
pub fn memory() -> usize {
    let [of_machine, of_cgroup] = System::new().map_or([None; 2], |mut system| {
        system.refresh_memory();
        // A machine that does not say gives 0.
        [Some(system.total_memory()).filter(|&bytes| bytes > 0), cgroup_memory(&mut system)]
    });
    let of_process = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
    let caps = [of_machine, of_cgroup].into_iter().chain(of_process);
    caps.flatten().min().unwrap_or(u64::MAX) as usize
}

fn cgroup_memory(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let only_this = ProcessesToUpdate::Some(&[pid]);
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(only_this, false, nothing);
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

/// The usual soft limit of 1,024 is only there for old programs, so it is raised to the hard one.
pub fn open_files() -> usize {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize
}
