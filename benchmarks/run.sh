#!/usr/bin/env bash
# Measures a release build beside its peers: see docs/performance.md. The arguments go to compare.py.
# It needs Python, micromamba, and Debian's postgresql and etcd-server.
set -euo pipefail
cd "$(dirname "$0")/.."
peers=$PWD/target/peers

if [[ ! -x $peers/temporal/bin/temporal ]]; then
    python3 -m venv "$peers/python"
    "$peers/python/bin/pip" install --quiet --disable-pip-version-check \
        dbos==3.9.0 temporalio==1.38.0 matplotlib==3.11.2
    micromamba create --quiet --yes --prefix "$peers/temporal" --channel conda-forge temporalio-cli
fi
cargo build --release --locked -p gateraft

export PATH=$peers/temporal/bin:$PATH PYTHONDONTWRITEBYTECODE=1
exec "$peers/python/bin/python" benchmarks/compare.py --gateraft target/release/gateraft "$@"
