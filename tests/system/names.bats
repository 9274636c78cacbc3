#!/usr/bin/env bats
# The table of PostgreSQL's setting names, against the real servers.
# bats file_tags=slow

load helpers

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

# names_in NAME BIN: pg_settings leaves out hidden settings and old names, so the server is also asked about
# every word in its binary. A linker may keep a word only as the end of a longer one.
names_in() {
    strings -n 3 "$2/postgres" | grep -oE '[A-Za-z0-9_]+$' | sort -u >"$T/words"
    as "$OWNER" "$2/postgres" --single -j -c exit_on_error=on -D "$T/home/$1" postgres >"$T/single.log" 2>&1 <<END
create temp table words (word text);
copy words from '$T/words';
copy (select name from pg_settings union
      select substr(word, i) from words, generate_series(1, length(word)) i
      where current_setting(substr(word, i), true) is not null) to '$T/home/$1.names';
END
    mapfile -t NAMES <"$T/home/$1.names"
}

@test "names: every setting of every installed major is known, hidden ones too" {
    local bin cluster=0
    for bin in $(all_bins); do
        echo "$bin"
        make_cluster $((++cluster)) "$bin"
        names_in "$cluster" "$bin"
        contains " ${NAMES[*]} " ' seed '
        run -0 "$TOOLS/unknown_names" "$(<"$T/home/$cluster/PG_VERSION")" shared_bufers "${NAMES[@]}"
        is "$output" shared_bufers
    done
    ((cluster > 0))
}
