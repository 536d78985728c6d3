# shellcheck shell=bash
# What the tests of the manual share. Source it from the root of the repository. It moves to a new
# home folder outside the checkout, which has the manual's first programs.

checkout=$PWD
work=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$work"' EXIT

# Usage: example PAGE HEADING LANGUAGE
# It notes in $work/taken which commands have been asked for.
example() {
    [ "$3" != sh ] || echo "$1:$2" >>"$work/taken"
    "$checkout/ci/example" "$checkout/$1" "${@:2}"
}

# Usage: prints COUNT PATTERN COMMAND...
# COMMAND must succeed, and print that many lines that match.
prints() {
    local said
    if said=$("${@:3}" 2>&1) && [ "$(grep -cE -- "$2" <<<"$said")" = "$1" ]; then return; fi
    printf '%s\nfailed: %s should print %s lines with: %s\n' "$said" "${*:3}" "$1" "$2" >&2
    return 1
}

# Usage: typed COMMANDS
# Runs them as a reader would in the home folder. ripstop is built already, so `make` is left out.
typed() { HOME=$PWD timeout 300 bash -ec "$(grep -v '^make ' <<<"$1")"; }

# shellcheck disable=SC2034 # What sum.c and script.py print on each rank.
summed='^4 ranks add up to 6$'
# shellcheck disable=SC2034 # What tickets.py leaves: a rank in each of four places.
took_tickets='^[0-3]{4}$'

mkdir "$work/home"
cd "$work/home" || exit
example docs/installing.md 'A first program' c >sum.c
example docs/python.md 'A first program' python >script.py
example docs/fortran.md Fortran fortran >total.f90
