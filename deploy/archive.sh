#!/usr/bin/env bash
# Builds a release archive for this machine's platform, and prints its path.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked --release -p gateraft
target=${CARGO_TARGET_DIR:-$PWD/target}
binary=$target/release/gateraft
name=$("$binary" --version | tr ' ' -)-$(rustc --print host-tuple)
top=$(mktemp -d)
trap 'rm -r "$top"' EXIT

mkdir -p "$top/$name/completions"
cp "$binary" "$top/$name"
git archive HEAD README.md 'LICENSE-*' docs examples deploy proto/gateraft/v1 | tar -x -C "$top/$name"
for shell in bash zsh fish; do "$binary" completions "$shell" > "$top/$name/completions/gateraft.$shell"; done
tar -c -z -f "$target/$name.tar.gz" -C "$top" "$name"
(cd "$target" && sha256sum "$name.tar.gz" > "$name.tar.gz.sha256")
echo "$target/$name.tar.gz"
