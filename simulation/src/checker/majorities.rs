//! Checks that commits and elections rest on what a majority of the voters has on its disks.

use std::collections::BTreeSet;

use gateraft_proto::peer::Membership;

use crate::fakes::DiskState;
use crate::world::World;

impl World {
    pub(super) fn check_on_majority(&self, term: u64, index: u64) -> Result<(), String> {
        let holds_it = |disk: &DiskState| disk.term_at(index) == Some(term);
        require!(
            self.is_true_of_a_majority(index, holds_it),
            "P1: it is committed, and synced on only {} disks",
            self.copies_of(term, index)
        );
        Ok(())
    }

    /// Checks a term that a replica has just won.
    pub fn check_elected(&self, term: u64) -> Result<(), String> {
        require!(
            self.is_true_of_a_majority(u64::MAX, |disk| disk.term() >= Some(term)),
            "P1: term {term} is won, and no majority has stored a vote"
        );
        Ok(())
    }

    /// Whether the disks of a majority of the voters are so. The voters may be those at this index
    /// or, since a change counts as soon as the leader makes it, later ones.
    fn is_true_of_a_majority(&self, index: u64, is_true: impl Fn(&DiskState) -> bool) -> bool {
        let disks = self.disks.values().chain(&self.lost_disks);
        let disks = Vec::from_iter(disks.filter(|disk| is_true(disk)));
        let ids = BTreeSet::from_iter(disks.iter().filter_map(|disk| disk.id()));
        let is_majority =
            |voters: BTreeSet<u64>| voters.intersection(&ids).count() > voters.len() / 2;
        let members = [index, u64::MAX].map(|at| disks.iter().map(move |it| it.members_at(at)));
        let mut members = members.into_iter().flatten().flatten();
        members.any(|members| self.possible_voters(&members).any(is_majority))
    }

    /// The voters of these members, and those that a change which no disk holds yet could make of
    /// them: with a learner, or without a replica that is leaving or has lost its disk.
    fn possible_voters(&self, members: &Membership) -> impl Iterator<Item = BTreeSet<u64>> {
        let voters = members.voter_sets.last().into_iter().flat_map(|set| set.ids.clone());
        let voters = BTreeSet::from_iter(voters);
        let is_leaving = |name: &String| self.leaving.as_ref().is_some_and(|(it, _)| it == name);
        let staying = self.disks.iter().filter(|(name, _)| !is_leaving(name));
        let staying = BTreeSet::from_iter(staying.filter_map(|(_, disk)| disk.id()));
        let changing = &staying ^ &voters;
        let unchanged = [voters.clone()].into_iter();
        unchanged.chain(changing.into_iter().map(move |id| &voters ^ &[id].into()))
    }
}
