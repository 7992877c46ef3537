#!/bin/sh
# The sample shop's test runner. It takes a second, so that there is time to watch it.
sleep 1
failures=0
expect() {
    if [ "$2" != "$3" ]; then
        echo "FAILED $1: expected $2, got $3"
        failures=$((failures + 1))
    fi
}
for file in test_*.sh; do
    # shellcheck source=/dev/null
    . "./$file"
done
[ "$failures" = 0 ]
