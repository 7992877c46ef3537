#!/usr/bin/env bash
# Builds deploy/Dockerfile as `gateraft-test`, with no registry: its base comes from debootstrap, and
# its binary from target/debug. It needs root.
set -euo pipefail
cd "$(dirname "$0")/../../.."
scratch=$(mktemp --directory)
trap 'rm -rf --one-file-system "$scratch"' EXIT

if ! docker image inspect gateraft-test-base > /dev/null 2>&1; then
    debootstrap --variant=minbase bookworm "$scratch/base" > "$scratch/log" || { cat "$scratch/log"; exit 1; }
    rm "$scratch"/base/var/cache/apt/archives/*.deb
    tar --create --directory "$scratch/base" . | docker import - gateraft-test-base
fi

mkdir "$scratch/built"
strip -o "$scratch/built/gateraft" target/debug/gateraft
printf 'FROM gateraft-test-base\nCOPY gateraft /usr/local/bin/\n' > "$scratch/built/Dockerfile"
docker build --quiet --tag gateraft-test-build "$scratch/built"

docker build --quiet --network host --file deploy/Dockerfile --tag gateraft-test \
    --build-arg BUILD_IMAGE=gateraft-test-build --build-arg BASE_IMAGE=gateraft-test-base .
