#!/usr/bin/env bash
# Measures a release build beside its peers: see docs/performance.md. The arguments go to compare.py.
# The merge queue is measured after that, unless --only picks parts. To measure it alone, give
# `merge-queue` as the first argument: the others then go to merge_queue.py.
# It needs Python. compare.py also needs micromamba, and Debian's postgresql and etcd-server.
set -euo pipefail
cd "$(dirname "$0")/.."
peers=$PWD/target/peers

if [[ ${1-} != merge-queue && ! -x $peers/temporal/bin/temporal ]]; then
    python3 -m venv "$peers/python"
    "$peers/python/bin/pip" install --quiet --disable-pip-version-check \
        dbos==3.9.0 temporalio==1.38.0 matplotlib==3.11.2
    micromamba create --quiet --yes --prefix "$peers/temporal" --channel conda-forge temporalio-cli
fi
if [[ ! -x $peers/mergetrain/bin/mergetrain ]]; then
    python3 -m venv "$peers/mergetrain"
    "$peers/mergetrain/bin/pip" install --quiet --disable-pip-version-check mergetrain==3.7.1
fi
cargo build --release --locked -p gateraft

export PATH=$peers/temporal/bin:$PATH PYTHONDONTWRITEBYTECODE=1
merge_queue=("$peers/mergetrain/bin/python" benchmarks/merge_queue.py
    --gateraft target/release/gateraft --mergetrain "$peers/mergetrain/bin/mergetrain")
if [[ ${1-} == merge-queue ]]; then
    exec "${merge_queue[@]}" "${@:2}"
fi

"$peers/python/bin/python" benchmarks/compare.py --gateraft target/release/gateraft "$@"
for argument; do
    case $argument in --only | --only=* | --help | -h) exit ;; esac
done
echo
exec "${merge_queue[@]}"
