//! A sidecar that is put through faults: how to start one behind a proxy, and what must never become of it.

use std::fs;

use super::{Proxy, Setup, Sidecar};

impl Setup {
    /// Starts a replica that reaches Kafka through this proxy, wherever the others go.
    pub fn start_behind(&self, proxy: &Proxy) -> Sidecar {
        self.start_on(&proxy.address)
    }

    pub fn start_on(&self, bootstrap: &str) -> Sidecar {
        let text = self.text();
        let direct = text.lines().find(|line| line.starts_with("kafka.brokers")).unwrap();
        Sidecar::start(Some(&text.replace(direct, &format!("kafka.brokers = {bootstrap:?}"))), &["run"])
    }
}

impl Sidecar {
    pub fn running_partitions_of(&self, group: &str) -> usize {
        let rows = self.json(&format!("offsets list --group {group}"));
        rows.as_array().unwrap().iter().filter(|row| row["state"] == "running" && row["local"] == true).count()
    }

    pub fn has_exited(&self) -> bool {
        fs::read_to_string(format!("/proc/{}/stat", self.pid())).map_or(true, |stat| stat.contains(") Z "))
    }

    /// It runs, and has blamed no record for a fault.
    #[track_caller]
    pub fn assert_unharmed(&self) {
        assert!(!self.has_exited(), "the sidecar exited by itself: {:?}", self.log().lines().last());
        assert_eq!(self.log().lines().find(|line| line.contains(" halted") || line.contains("panicked")), None);
    }

    /// Also, the group has never taken its partitions by force.
    #[track_caller]
    pub fn assert_never_expelled(&self) {
        self.assert_unharmed();
        assert_eq!(self.log().lines().find(|line| line.contains("no longer counts this replica")), None);
    }
}
