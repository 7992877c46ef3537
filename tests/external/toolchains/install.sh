#!/usr/bin/env bash
# Installs into target/toolchains what tests/external/toolchains runs, so that those tests need no network.
# It needs python3 and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../../.."
mkdir -p target/toolchains
cd target/toolchains

conda() {
    [[ -d $1 ]] || micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge "${@:2}"
}
conda programs go-nocgo=1.26.3 nodejs=24.14.1 pnpm=10.33.0 yarn=4.13.0 uv=0.12.21
conda yarn-1 nodejs=24.14.1 yarn=1.22.22

programs/bin/uv venv --quiet --allow-existing --python python3 poetry
programs/bin/uv pip install --quiet --compile-bytecode --python poetry poetry==2.5.3 pip
ln -sf ../../poetry/bin/poetry programs/bin/

# The tests' projects install from this folder. uv's lock needs what pytest does on Windows too.
poetry/bin/pip download --quiet --disable-pip-version-check --dest wheels \
    pytest==9.2.0 setuptools==82.0.1 flit-core==3.12.0 six==1.17.0 colorama==0.4.6
