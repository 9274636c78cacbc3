#!/bin/bash
# Prints the path of a tar of a minimal Debian, of this machine's release and from its sources.
set -euo pipefail
# shellcheck source=../boot/harness/disk.bash
source "$(dirname "$0")/../boot/harness/disk.bash"

folder=$CACHE/container-$(digest "$RELEASE $(debian_sources)")
mkdir -p "$folder"
touch "$folder"
lock_folder "$folder"
if [[ ! -f $folder/base.tar ]]; then
    debian_sources | quietly mmdebstrap --quiet --variant=apt "${DPKG_OPTIONS[@]}" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --aptopt='Acquire::Languages "none"' "$RELEASE" "$folder/new.tar" -
    mv "$folder/new.tar" "$folder/base.tar"
fi
echo "$folder/base.tar"
