//! Choosing how a pull request gets to the base, so that the base moves only to the gated tree.
//!
//! The base may move between our last look and the forge's merge. A fast-forward or a push then fails,
//! and so does a merge under the rule that branches be up to date.

use gateraft_guards::planted;

use crate::Shape;
use crate::forge::{MergeRules, Method};

/// How a pull request gets to the base.
#[derive(Debug, PartialEq)]
pub(super) enum Way {
    /// The forge merges it by this method.
    Forge(Method),
    /// Its branch first gets the merge commit, so that the forge can then fast-forward.
    MergeCommitFirst,
    /// We make the commit that this method would, and push that by compare-and-swap.
    Push(Method),
    /// The forge would merge it onto a base that has moved, and takes no push.
    NoneIsSafe,
}

/// Chooses the way to merge. `shape` is that of a branch that is up to date.
pub(super) fn choose(rules: &MergeRules, wanted: Method, shape: Shape, is_fork: bool) -> Way {
    // Only a squash keeps what a merge commit has changed.
    let loses_changes = wanted == Method::Rebase && matches!(shape, Shape::Tangled | Shape::Merged);
    let method = if loses_changes { Method::Squash } else { wanted };
    // Gitea learns only seconds after a push that a branch is behind, so its rule is the second choice.
    if planted!("forge-merge-is-safe") {
        Way::Forge(method)
    } else if rules.fast_forwards && is_result_of(method, shape) {
        Way::Forge(Method::FastForward)
    } else if rules.fast_forwards && method == Method::Merge && !is_fork {
        Way::MergeCommitFirst
    } else if rules.needs_up_to_date == Some(true) {
        Way::Forge(method)
    } else if rules.takes_push {
        Way::Push(method)
    } else if rules.needs_up_to_date.is_none() {
        Way::Forge(method)
    } else {
        Way::NoneIsSafe
    }
}

/// Whether a branch of this shape is already what the method would leave on the base.
pub(super) fn is_result_of(method: Method, shape: Shape) -> bool {
    matches!(
        (method, shape),
        (Method::Squash | Method::Rebase, Shape::OneCommit)
            | (Method::Rebase, Shape::Line)
            | (Method::Merge, Shape::Merged)
    )
}

#[cfg(test)]
mod tests {
    use Method::*;

    use super::*;

    #[test]
    fn the_forge_merges_onto_a_base_that_may_move_only_if_its_rule_cannot_be_read() {
        let rules = |fast_forwards, needs_up_to_date, takes_push| MergeRules {
            fast_forwards,
            needs_up_to_date,
            takes_push,
            ..MergeRules::default()
        };
        for (rules, method, shape, way) in [
            (rules(true, Some(true), false), Squash, Shape::OneCommit, Way::Forge(FastForward)),
            (rules(true, None, false), Rebase, Shape::Line, Way::Forge(FastForward)),
            (rules(true, None, false), Merge, Shape::OneCommit, Way::MergeCommitFirst),
            (rules(true, Some(false), false), Merge, Shape::Merged, Way::Forge(FastForward)),
            (rules(true, Some(true), false), Squash, Shape::Line, Way::Forge(Squash)),
            (rules(true, None, false), Squash, Shape::Line, Way::Forge(Squash)),
            (rules(true, Some(false), false), Squash, Shape::Line, Way::NoneIsSafe),
            (rules(false, Some(false), true), Merge, Shape::OneCommit, Way::Push(Merge)),
            (rules(false, Some(false), false), Squash, Shape::OneCommit, Way::NoneIsSafe),
            (rules(false, Some(true), false), Rebase, Shape::CleanMerges, Way::Forge(Rebase)),
            (rules(false, Some(true), false), Rebase, Shape::Tangled, Way::Forge(Squash)),
        ] {
            assert_eq!(choose(&rules, method, shape, false), way, "{method:?}");
        }
    }
}
