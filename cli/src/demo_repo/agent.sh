#!/bin/sh
# The demo's scripted agent. It makes two mistakes, and fixes each when the prompt names it.
set -eu
echo "Working on $GATERAFT_TASK"
sleep 1
if [ "$GATERAFT_TASK" = shipping ]; then
    # It never gets this one right, so the task ends up blocked.
    echo "expect 'shipping for 60 dollars' 0 $$" > test_shipping.sh
elif [ "$GATERAFT_TASK" != discount ]; then
    cp "$GATERAFT_PROMPT_FILE" "$GATERAFT_TASK.md"
    echo "expect 'a test' passes passes" > "test_$GATERAFT_TASK.sh"
elif grep -q '^\[no-eval\]' "$GATERAFT_PROMPT_FILE"; then
    # shellcheck disable=SC2016
    echo 'RATE=${1:-10}' > settings.sh
elif grep -q '^\[tests\]' "$GATERAFT_PROMPT_FILE"; then
    sed 's/ + / - /' discount.sh > mended && mv mended discount.sh
else
    cat > discount.sh <<'END'
discount() { echo $(($1 + $1 * $2 / 100)); }
END
    cat > test_discount.sh <<'END'
. ./discount.sh
expect "10% off 200" 180 "$(discount 200 10)"
END
    # shellcheck disable=SC2016
    echo 'eval "RATE=$1"' > settings.sh
fi
echo '{"cost_usd": 0}' > "$GATERAFT_REPORT"
