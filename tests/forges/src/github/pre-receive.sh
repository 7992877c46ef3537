#!/bin/sh
# Refuses pushes in GitHub's words. A push is by bot, unless FORGE_USER names a person.
refusal_of_main='' refuses_workflows=false queued=''
# shellcheck source=/dev/null
. hooks/variables
user=${FORGE_USER:-bot}

refuse() {
    printf '%s\n' "$@"
    exit 1
}

while read -r _ new ref; do
    if [ "$ref" = refs/heads/main ] && [ -n "$refusal_of_main" ] && [ "$user" != bo ]; then
        refuse "error: $refusal_of_main for $ref." '' '- Changes must be made through a pull request.'
    fi
    case $queued in *" $ref "*)
        refuse "error: GH006: Protected branch update failed for $ref." '' \
            '- A pull request for this branch has been added to a merge queue. Branches that' \
            '  are queued for merging cannot be updated. To modify this branch, dequeue the' \
            '  associated pull request.'
        ;;
    esac
    if "$refuses_workflows" && [ "$user" = bot ] && git cat-file -e "$new" 2> /dev/null; then
        file=$(git log --format= --name-only "$new" --not --all -- .github/workflows/ | head -n 1)
        # GitHub gives this as the reason in the line "[remote rejected]", which a hook cannot set.
        [ -z "$file" ] ||
            refuse "refusing to allow a Personal Access Token to create or update workflow \`$file\` without \`workflow\` scope"
    fi
done
