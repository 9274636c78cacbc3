#!/usr/bin/env bats
# The manual, held to the program's own tables.

load helpers

setup() { cd "$BATS_TEST_DIRNAME/../.." || return; }

commands() { "$HUGEKEEP" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'; }

# terms PAGE FROM TO: the bold words that head the entries between two sections.
terms() { sed -n "/^# $2/,/^# $3/ {/^\*/p}" "docs/$1.scd" | grep -oP '(^|, )\*\K[-a-z_A-Z0-9]+(?=\*)' | sort -u; }

# alike LIST LIST
alike() { [[ $1 ]] && diff <(sort -u <<<"$1") <(sort -u <<<"$2"); }

@test "hugekeep(8) has each command, option, exit code, finding and reason, and no other" {
    alike "$(commands)" "$(terms hugekeep.8 COMMANDS OPTIONS)"
    alike "$(commands | xargs -I{} "$HUGEKEEP" {} --help | grep -oP '^  (-.,|   ) --[-a-z]+' | tr -s ', ' '\n' | grep .)" \
        "$(terms hugekeep.8 OPTIONS EXIT | grep ^-)"
    alike "$("$HUGEKEEP" --help | grep ^Exit | grep -o '[0-9]')" "$(terms hugekeep.8 EXIT FINDINGS | grep '^[0-9]')"
    alike "$(grep -oP '\[FINDING_\w+\] = "\K[^"]+' daemon/tool/check/finding.c)" "$(terms hugekeep.8 FINDINGS REASONS | grep -vx check)"
    alike "$(grep -oP '\[REASON_(?!NONE)\w+\] = "\K[^"]+' daemon/plan/reason.c)" "$(terms hugekeep.8 REASONS CONVERTING)"
}

@test "hugekeep.conf(5) and the sample config have each key, and no other" {
    local keys
    keys=$(grep -oP '^    \{ "\K\w+(?=", .*&TYPE_)' daemon/config/config.c)
    alike "$keys" "$(sed -nE 's/^\*([a-z_]+)\* = .*/\1/p' docs/hugekeep.conf.5.scd)"
    alike "$keys" "$(sed -nE 's/^#([a-z_]+) =.*/\1/p' conf/hugekeep.conf)"
}

@test "the man pages have each metric and each variable of the library" {
    alike "$("$HUGEKEEP" status --config /dev/null --format prometheus | sed -nE 's/^# TYPE hugekeep_([^ ]+).*/\1/p')" \
        "$(terms hugekeep-interface.7 METRICS 'THE SOCKET')"
    alike "$(grep -rohP '"\KHUGEKEEP_[A-Z_]+(?=")' daemon/preload)" "$(terms libhugekeep.7 ENVIRONMENT LIMITS)"
}

@test "every link in the manual leads to a file, and to a heading that it has" {
    local page link file count=0
    for page in README.md docs/*.md; do
        while read -r link; do
            file=$(dirname "$page")/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            echo "$page: $link"
            [[ -f $file ]]
            [[ $link != *'#'* ]] || sed -n 's/^#\+ //p' "$file" | tr 'A-Z ' a-z- | tr -d ',"' | grep -qx "${link#*#}"
            ((++count))
        done < <(grep -oP '\]\(\K[^)]+' "$page")
    done
    ((count > 0))
}

# A released key or id may have such a word, and then stands in backquotes or in bold. It may also stand in a
# comment of the socket's description, which is a string that starts with "# ".
# shellcheck disable=SC2016 # the backquotes are Markdown's
@test "the glossary has a dozen terms at most, and messages and pages do not use the code's words for them" {
    local words='\b(grant(s|ed)?|unclaimed|keeper|dormant|allowance|consumer|promised?)\b'
    local pages
    mapfile -t pages < <(printf '%s\n' docs/*.{md,scd} | grep -v 'architecture\|contributing')
    (($(grep -c '^| \*\*' docs/glossary.md) <= 12))
    run -1 grep -niP "$words" <(sed -E 's/`[^`]*`//g; s/\*[a-z_]+\*//g' README.md conf/hugekeep.conf "${pages[@]}")
    run -1 grep -iP "$words" <(grep -rhoP --include='*.c' '^(?!\s*(/?\*|#|"# ))[^"]*\K"[^"]* [^"]*"' daemon)
}
