#!/bin/bash
# layering.sh FOLDER: checks who includes whom in the daemon's source. docs/architecture.md has the order.
set -euo pipefail
cd "$1"

LAYERS=(tool service keeper report postgres init child kernel config plan base)
status=0

complain() {
    echo "$1"
    status=1
}

# forbid WHY PATTERN PATH...: nothing in those paths includes a header that matches.
forbid() {
    local why=$1 pattern=$2 line
    shift 2
    ls -d "$@" >/dev/null || status=1
    while read -r line; do
        complain "$line: $why"
    done < <(grep -rnHP "^#include \"($pattern)" "$@")
}

for folder in */; do
    [[ " ${LAYERS[*]} preload " == *" ${folder%/} "* ]] || complain "$folder has no place among the layers"
done

above=preload
for layer in "${LAYERS[@]}"; do
    forbid "a folder includes only from those below it" "($above)/" "$layer"
    above+="|$layer"
done
forbid "the library stands on base/ alone" '(?!base/|preload/)' preload
mapfile -t keeper < <(printf '%s\n' keeper/* | grep -v /local.c)
forbid "this knows PostgreSQL only through Source" '(postgres|init)/' "${keeper[@]}" report tool/check
forbid "postgres/ has conf/ below find/, and that below size/" 'postgres/(?!conf/)' postgres/conf
forbid "postgres/ has conf/ below find/, and that below size/" 'postgres/(?!conf/|find/)' postgres/find
for folder in tool/*/; do
    [[ $folder == tool/cli/ ]] || forbid "only a command knows the command line" 'tool/cli/' "$folder"
done
forbid "the server has nothing of root's" 'service/root/' service/server
forbid "root only starts the server" 'service/server/(?!server\.h)' service/root

# A module is a .c file and its header. tsort names the members of a circle.
grep -rHoP '^#include "\K[^"]+' -- */ | sed -E 's/\.[ch](:|$)/ /g' | tsort >/dev/null || status=1

while read -r header; do
    [[ $(head -c 3 "$header") == '/* ' ]] || complain "$header: a header opens with what its module is for"
done < <(find . -name '*.h')
exit "$status"
