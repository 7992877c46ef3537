#!/bin/sh
# Moves the files of a checkout from $GATERAFT_FROM to the commit "$1", and leaves uncommitted work as it is.
# If that cannot be done, it changes nothing, and git refuses the push.
set -u

refuse() {
    printf '%s\n' "$GATERAFT_BRANCH is checked out in $GIT_WORK_TREE, where $1" | sed 's/^/gateraft-checkout: /' >&2
    exit 1
}

# Lists the files that git does not track and that stand where the commit adds something. read-tree would
# overwrite those that are ignored.
in_the_way() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    git diff-tree -r -z --name-only --no-renames --diff-filter=A HEAD "$1" | xargs -0 sh -c '
        for path; do
            if [ -e "$path" ] || [ -L "$path" ]; then git --literal-pathspecs ls-files --others -- "$path"; fi
            while [ "${path%/*}" != "$path" ]; do
                path=${path%/*}
                if [ -f "$path" ] || [ -L "$path" ]; then git --literal-pathspecs ls-files --others -- "$path"; fi
            done
        done' sh
}

GIT_DIR=$(git rev-parse --absolute-git-dir) && cd "$GIT_WORK_TREE" || exit 1
export GIT_DIR

if [ "$(git symbolic-ref --quiet HEAD)" != "refs/heads/$GATERAFT_BRANCH" ]; then
    refuse "a rebase or a bisection is under way; finish or abort that"
fi
for name in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-apply; do
    [ ! -e "$GIT_DIR/$name" ] || refuse "a merge, a cherry-pick or a revert is under way; finish or abort that"
done
# git compares the branch with what the push expects only after this hook.
[ "$(git rev-parse HEAD)" = "$GATERAFT_FROM" ] || refuse "it has just moved"

untracked=$(in_the_way "$1" | sort -u | head -n 20)
[ -z "$untracked" ] || refuse "the merge would overwrite files that git does not track; move them away:
$untracked"

git update-index -q --refresh > /dev/null
said=$(git read-tree -u -m HEAD "$1" 2>&1) ||
    refuse "the merge would touch uncommitted work; commit or stash that, or switch to another branch:
$said"

# git may still fail to move the branch. receive.sh then needs these, to put the files back.
printf '%s\n' "$1" > "$GATERAFT_HOOKS/commit"
ln -s "$GIT_DIR" "$GATERAFT_HOOKS/git-dir" && ln -s "$PWD" "$GATERAFT_HOOKS/checkout"
