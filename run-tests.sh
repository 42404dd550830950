#!/usr/bin/env bash
# Usage: ./run-tests.sh [PYTEST OPTION]...
# Installs petseg and its test tools into .venv, unless that is done, and runs the tests.
set -euo pipefail
cd "$(dirname "$0")"
unset PYTHONDONTWRITEBYTECODE # or every process would compile torch anew

if ! cmp -s requirements.lock .venv/requirements.lock; then
    python3 -m venv .venv
    .venv/bin/pip install --quiet --no-compile --constraint requirements.lock --editable '.[test]'
    # nnU-Net v1 is only compared with, which needs nothing that v2 does not bring.
    .venv/bin/pip install --quiet --no-compile --no-deps nnunet==1.7.1
    cp requirements.lock .venv
fi
PATH=$PWD/.venv/bin:$PATH OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
