#!/usr/bin/env bash
# Plants each bug in a copy of the tree, and fails unless the simulation catches it.
# In a patch, `Expect:` is a pattern for the violation, and each `Case:` must show that violation.
# Random seeds are searched for a patch that names no case, and with COUNT=1 for every patch.
# Usage: simulation/planted/run.sh [PATCH...]
set -euo pipefail
patches=()
for patch in "$@"; do patches+=("$(realpath "$patch")"); done
cd "$(dirname "$0")/../.."
((${#patches[@]})) || patches=("$PWD"/simulation/planted/*.patch)
seeds=${SEEDS:-300}

# The copy has a build folder of its own, so that a planted bug can never end up in a real binary.
copy=${CARGO_TARGET_DIR:-$PWD/target}/planted
rm -rf "$copy/tree"
mkdir -p "$copy/tree"
git ls-files -z | tar --null --files-from - --create | tar --extract --touch --directory "$copy/tree"
if [[ ! -d $copy/target && -d $copy/../debug ]]; then
    # This saves building the dependencies again.
    mkdir -p "$copy/target/debug"
    cp -a "$copy"/../debug/{.fingerprint,build,deps} "$copy/target/debug/"
fi
cd "$copy/tree"
git init --quiet
# Set outright, since cargo would add up the flags of the copy and of the tree above it.
export CARGO_TARGET_DIR=$copy/target RUSTFLAGS="--cfg tokio_unstable"

settings=()
# Each bug costs a build and few cases, so optimising these would not pay.
for crate in node proto raft simulation; do
    settings+=(--config "profile.dev.package.gateraft-$crate.opt-level=0")
done
# Each bug is a small edit, so most of a crate's last build can be kept.
for crate in node proto raft simulation statemachine worker; do
    for setting in incremental=true codegen-units=16; do
        settings+=(--config "profile.dev.package.gateraft-$crate.$setting")
    done
done
build() {
    cargo build --quiet --locked --workspace --bin gateraft-simulation "${settings[@]}" 2> build.log ||
        { cat build.log; return 1; }
}
planted=$CARGO_TARGET_DIR/debug/gateraft-simulation
build
cp "$planted" clean

# Whether the case fails as the patch expects, and passes without the patch.
bites() {
    local story
    story=$("$planted" replay "$1" || true)
    echo "$name: ${story##*$'\n'}"
    [[ ${story##*FAILED: } =~ $expected && $story == *FAILED:* ]] && ./clean replay "$1" > /dev/null
}

escaped=0
for patch in "${patches[@]}"; do
    name=$(basename "$patch" .patch)
    expected=$(sed -n 's/^Expect: //p' "$patch")
    git apply "$patch"
    if ! build; then
        echo "ESCAPED $name: it does not compile"
        escaped=$((escaped + 1))
        git apply --reverse "$patch"
        continue
    fi
    mapfile -t cases < <(sed -n 's/^Case: //p' "$patch")
    missed=()
    if [[ -n ${COUNT:-} ]] || ((${#cases[@]} == 0)); then
        report=$("$planted" run --seeds "0..$seeds" --fail-fast || true)
        # That every one of these seeds passes without the patch is `.ci/simulate`'s own check.
        if [[ $report =~ FAILED\ ([0-9]+):\ ([^$'\n']*) ]]; then
            seed=${BASH_REMATCH[1]} violation=${BASH_REMATCH[2]}
            echo "$name: seeds needed: $((seed + 1)): $violation"
            [[ $violation =~ $expected ]] || missed+=("$seed")
        else
            missed+=("$seeds seeds")
        fi
    fi
    for case in "${cases[@]}"; do
        bites "$case" || missed+=("$case")
    done
    if ((${#missed[@]})); then
        echo "ESCAPED $name: ${missed[*]}"
        escaped=$((escaped + 1))
    fi
    git apply --reverse "$patch"
done
echo "planted: $((${#patches[@]} - escaped)) passed, $escaped failed"
((escaped == 0))
