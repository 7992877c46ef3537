#!/usr/bin/env bash
# Measures the secret rules beside those of an earlier commit: see docs/secret-rules.md.
# The argument is the seed of the tokens. Each alarm and each missed token is listed in a file `*.log`.
set -euo pipefail
cd "$(dirname "$0")/.."
earlier=8a528ae
seed=${1:-$RANDOM}
work=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}/secrets-benchmark")

benchmarks/secrets/fetch.sh "$work/releases"

# The earlier rules become a crate of the same name, so that one program measures both.
copy=$work/workspace
rm -rf "$copy"
mkdir -p "$copy/secrets/src"
cp -R secrets/{Cargo.toml,examples,tests} "$copy/secrets"
cp Cargo.lock "$copy"
sed -e 's/^members = .*/members = ["secrets"]/' -e '/^default-members/d' -e '/^\[profile/,$d' \
    Cargo.toml > "$copy/Cargo.toml"
git show "$earlier:worker/src/secrets/patterns.rs" > "$copy/secrets/src/patterns.rs"
{
    git show "$earlier:worker/src/secrets/scan.rs" |
        sed -e 's/pub(crate)/pub/' -e 's/super::patterns/patterns/'
    echo 'mod patterns;'
} > "$copy/secrets/src/lib.rs"

measure() {
    cargo build --quiet --release --manifest-path "$2/Cargo.toml" --target-dir "$work/build-$1" \
        --package gateraft-secrets --example measure
    "$work/build-$1/release/examples/measure" "$seed" "$work/releases" > "$work/$1.tsv" 2> "$work/$1.log"
}
measure "$earlier" "$copy"
measure today .

printf '%-64s %9s %9s\n' "seed $seed" "$earlier" today
paste "$work/$earlier.tsv" "$work/today.tsv" | awk -F '\t' '{ printf "%-64s %9s %9s\n", $1, $2, $4 }'
