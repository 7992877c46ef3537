//! Whether a cluster is in the middle of an upgrade, read from its status.

use std::fmt;

use crate::v1::{ClusterStatusResponse, Member};

/// An upgrade that has begun: some replica knows a newer format than the one in force.
#[derive(Debug, PartialEq, Eq)]
pub struct Upgrade {
    pub from: u32,
    pub to: u32,
    /// The replicas whose program does not know the new format.
    pub older: Vec<String>,
    /// The replicas that cannot be asked what they know.
    pub unreachable: Vec<String>,
}

impl Member {
    /// The newest format that its program knows, if it can be reached.
    pub fn known_format(&self) -> Option<u32> {
        // A leader of the first release passes on each member's version, but not its format.
        let by_version = |version: &String| if version == "0.1.0" { 1 } else { 2 };
        self.format.or(self.version.as_ref().map(by_version))
    }
}

impl ClusterStatusResponse {
    /// The upgrade that is under way. Without a leader there is none, since `format` may be old.
    pub fn upgrade(&self) -> Option<Upgrade> {
        let newest = self.members.iter().filter_map(Member::known_format).max();
        let to = newest.filter(|to| *to > self.format && self.leader.is_some())?;
        let names = |is_it: &dyn Fn(Option<u32>) -> bool| {
            let members = self.members.iter().filter(|member| is_it(member.known_format()));
            members.map(|member| member.name.clone()).collect()
        };
        Some(Upgrade {
            from: self.format,
            to,
            older: names(&|known| known.is_some_and(|known| known < to)),
            unreachable: names(&|known| known.is_none()),
        })
    }
}

impl Upgrade {
    /// The replicas that hold the upgrade up, in the order of their names.
    pub fn waits_for(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.older.iter().chain(&self.unreachable).map(|it| &**it).collect();
        names.sort();
        names
    }
}

impl fmt::Display for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the upgrade from format {} to format {} ", self.from, self.to)?;
        let older = self.older.iter().map(|name| format!("{name} (runs an older gateraft)"));
        let away = self.unreachable.iter().map(|name| format!("{name} (cannot be reached)"));
        match &older.chain(away).collect::<Vec<_>>()[..] {
            [] => f.write_str("is about to finish"),
            replicas => write!(f, "waits for {}", replicas.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upgrade(format: u32, members: &[(Option<&str>, Option<u32>)]) -> Option<String> {
        let members = (1..).zip(members).map(|(number, (version, format))| Member {
            name: format!("n{number}"),
            version: version.map(Into::into),
            format: *format,
            ..Default::default()
        });
        let (leader, members) = (Some("n1".into()), members.collect());
        let status = ClusterStatusResponse { leader, format, members, ..Default::default() };
        status.upgrade().map(|upgrade| upgrade.to_string())
    }

    #[test]
    fn it_names_the_replicas_that_hold_an_upgrade_up() {
        let (old, new, away) = ((Some("0.1.0"), Some(1)), (Some("0.2.0"), Some(2)), (None, None));
        assert_eq!(
            upgrade(1, &[new, old, away]).unwrap(),
            "the upgrade from format 1 to format 2 waits for n2 (runs an older gateraft), \
             n3 (cannot be reached)"
        );
        assert!(upgrade(1, &[new, new]).unwrap().ends_with("is about to finish"));
        assert_eq!([upgrade(1, &[old, away]), upgrade(2, &[new, away])], [None, None]);
    }

    #[test]
    fn it_does_so_under_a_leader_that_reports_no_formats() {
        let found = upgrade(1, &[(Some("0.1.0"), None), (Some("0.2.0"), None)]);
        assert!(found.unwrap().ends_with("waits for n1 (runs an older gateraft)"));
    }
}
