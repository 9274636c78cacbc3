#!/bin/sh
# Installs the Debian packages that the given lists name and this machine lacks.
# A list has one name a line; "#" starts a comment.
set -eu

packages=$(sed 's/#.*//; s/[[:space:]]//g; /^$/d' "$@" | sort -u)
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian: going on as if it had its equivalents of the packages in $*." >&2
    exit 0
fi

# shellcheck disable=SC2016 # the format is dpkg-query's own
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
missing=$(echo "$packages" | grep -vxF "$installed" | xargs)
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ]; then
    echo "Packages are missing. Run this with sudo, or first: sudo apt-get install $missing" >&2
    exit 1
fi

echo "Installing $missing"
# One unreachable source should not stop an install that the others can serve.
apt-get -qq update || true
# shellcheck disable=SC2086 # one word a package
DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends $missing
