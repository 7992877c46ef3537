#!/usr/bin/env bash
# Installs into target/tools the linters, and what tools, clients, gitea and openapi in tests/external run.
# It needs python3 and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../../.."
mkdir -p target/tools/bin
cd target/tools

python3 -m venv uv
uv/bin/pip install --quiet --disable-pip-version-check uv

# Each has an environment of its own, since their pins conflict.
environment() {
    uv/bin/uv venv --quiet --allow-existing --python python3 "$1"
    uv/bin/uv pip install --quiet --compile-bytecode --python "$1" "${@:2}"
}
environment aider aider-chat==0.86.2
environment semgrep semgrep==1.190.0
environment python agent-client-protocol==1.1.0 'bandit[sarif]==1.9.4' pytest==9.2.0 ruff==0.17.8 pip \
    standardwebhooks==1.4.2 kubernetes-validate==1.37.0
environment codex-current openai-codex-cli-bin==0.173.0
environment clients pytest==9.2.0 playwright==1.66.1 agent-client-protocol==1.1.0 jsonschema==4.26.0 mcp==2.4.1 \
    grpcio-tools==1.86.0 mypy==2.5.0 types-grpcio==1.85.0.20261028 types-protobuf==7.37.0.20261223
# githubkit allows hishel 2, with which it cannot be imported.
environment openapi githubkit==0.16.1 githubkit-schemas==26.10.21 githubkit-schemas-2022-11-28==26.10.21 \
    hishel==1.4.0 pydantic==2.14.4 pytest==9.2.0 mypy==2.5.0
[[ -d linters ]] || micromamba create --quiet --yes --prefix "$PWD/linters" --channel conda-forge \
    buf=1.66.0 actionlint=1.7.12 biome=2.4.10 typescript=5.9.3
# The preset must also work with a release that lacks the newer settings.
[[ -d codex ]] || micromamba create --quiet --yes --prefix "$PWD/codex" --channel conda-forge codex=0.106.0
[[ -d gitea ]] || micromamba create --quiet --yes --prefix "$PWD/gitea" --channel conda-forge gitea=1.25.5

ln -sf ../aider/bin/aider ../semgrep/bin/{semgrep,pysemgrep} bin/
ln -sfr codex-current/lib/python*/site-packages/codex_cli_bin/bin/codex bin/
ln -sf ../python/bin/{bandit,kubernetes-validate,pytest,pip,ruff} bin/
