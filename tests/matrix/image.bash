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

build_image() {
    local base container
    base=$("$SOURCE/tests/matrix/container-base.sh")
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$base" /
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" localhost/base
    buildah build --pull-never --build-arg BASE=localhost/base -f "$MANIFESTS/Containerfile" -t "$IMAGE" "$SOURCE"
}
