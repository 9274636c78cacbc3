# The image of conf/kubernetes/, built with no registry. Load it after ../system/kubernetes.

# With a store of the test's own, and needing no container runtime.
buildah() {
    BUILDAH_ISOLATION=chroot command buildah --root "$BATS_FILE_TMPDIR/images" \
        --runroot "$BATS_FILE_TMPDIR/images-run" "$@" 3>&-
}

forget_images() {
    [[ -d $BATS_FILE_TMPDIR/images ]] || return 0
    buildah rm --all >/dev/null
    ! mountpoint -q "$BATS_FILE_TMPDIR/images/overlay" || umount "$BATS_FILE_TMPDIR/images/overlay"
}

# Prints the path of a tar of a minimal Debian, of this machine's release and from its sources.
debian_base() {
    local cache=${GUEST_CACHE:-/var/cache/hugekeep-test} release sources base
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # the format is apt's own
    sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u)
    [[ $sources ]] || { echo "apt knows no Debian source; run apt-get update" >&2; return 1; }
    base=$cache/container-$(sha256sum <<<"$release $sources" | cut -c 1-12).tar
    if [[ ! -f $base ]]; then
        mkdir -p "$cache"
        mmdebstrap --quiet --variant=apt --format=tar --dpkgopt=force-unsafe-io \
            --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/doc/*' \
            --aptopt='Acquire::Languages "none"' "$release" "$base.$$" - <<<"$sources" >&2 || return
        mv "$base.$$" "$base"
    fi
    echo "$base"
}

build_image() {
    local base container
    base=$(debian_base)
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$base" /
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" localhost/base
    buildah build --pull-never --build-arg BASE=localhost/base -f "$MANIFESTS/Containerfile" -t "$IMAGE" "$SOURCE"
}
