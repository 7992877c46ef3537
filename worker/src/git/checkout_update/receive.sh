#!/bin/sh
# Receives a push into the repository "$1", with the hook push-to-checkout of $GATERAFT_HOOKS beside the
# repository's own hooks. A repository that has said how to treat its checked-out branch is obeyed.
set -u

receive_as_usual() {
    exec git -c "$GATERAFT_DURABLE" receive-pack "$1"
}

# git would search the parent folders of a path that is no repository, and receive-pack would not.
if [ -e "$1/.git" ]; then git_dir=$1/.git; else git_dir=$1; fi
git_dir=$(git --git-dir="$git_dir" rev-parse --absolute-git-dir 2> /dev/null) || receive_as_usual "$1"
setting=$(git --git-dir="$git_dir" config receive.denyCurrentBranch | tr '[:upper:]' '[:lower:]')
[ "${setting:-updateinstead}" = updateinstead ] || receive_as_usual "$1"

# A push runs its hooks in the git folder, so a relative core.hooksPath starts there.
own=$(cd "$git_dir" && git --git-dir=. rev-parse --path-format=absolute --git-path hooks)
[ ! -x "$own/push-to-checkout" ] || receive_as_usual "$1"

export GATERAFT_OWN_HOOKS="$own"
for name in pre-receive update proc-receive post-receive post-update reference-transaction; do
    if [ -x "$own/$name" ]; then
        # shellcheck disable=SC2016 # The hook expands these when it runs.
        printf '#!/bin/sh\nunset GIT_CONFIG_PARAMETERS\nexec "$GATERAFT_OWN_HOOKS/%s" "$@"\n' "$name" > "$GATERAFT_HOOKS/$name"
        chmod u+x "$GATERAFT_HOOKS/$name"
    fi
done
git -c "$GATERAFT_DURABLE" -c receive.denyCurrentBranch=updateInstead -c "core.hooksPath=$GATERAFT_HOOKS" \
    receive-pack "$1"
status=$?

# The hook moves the files before git moves the branch, and a lock or another hook can still prevent that.
if [ -L "$GATERAFT_HOOKS/checkout" ] && cd -P "$GATERAFT_HOOKS/checkout"; then
    GIT_DIR=$(readlink "$GATERAFT_HOOKS/git-dir")
    export GIT_DIR GIT_WORK_TREE="$PWD"
    if [ "$(git rev-parse HEAD)" = "$GATERAFT_FROM" ]; then
        git read-tree -u -m "$(cat "$GATERAFT_HOOKS/commit")" HEAD >&2
    fi
fi
exit "$status"
