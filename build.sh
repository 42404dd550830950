#!/usr/bin/env bash
# Usage: [API_METHOD=invoke] [TIME_LIMIT=SECONDS] ./build.sh
#        [EDITION=III] [MISSING_AS_EMPTY=1] ./build.sh evaluator
# Builds the image petseg-algorithm or petseg-evaluator.
set -euo pipefail
target=${1:-algorithm}

docker build --platform linux/amd64 --target "$target" --tag "petseg-$target" \
    --build-arg API_METHOD --build-arg TIME_LIMIT --build-arg EDITION --build-arg MISSING_AS_EMPTY \
    "$(dirname "$0")"
