#!/usr/bin/env bash
# Usage: ./export.sh [algorithm | evaluator]
# Builds the image as build.sh does, and saves it here as the archive to upload.
set -euo pipefail
target=${1:-algorithm}
archive=petseg-$target.tar.gz

"$(dirname "$0")/build.sh" "$target"
trap 'rm -f "$archive.partial"' EXIT
docker save "petseg-$target" | gzip > "$archive.partial"
mv "$archive.partial" "$archive"
echo "Wrote $archive ($(du -h "$archive" | cut -f1)). The platform takes up to 10 GB."
