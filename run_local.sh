#!/usr/bin/env bash
# Sets beam-correl up in .venv, if need be, and runs it. It needs Python 3.11 or newer and nothing else.
#
#   ./run_local.sh                                       cluster the ECB's exchange rates, into demo-output/
#   ./run_local.sh DATA --horizon 252 --output DIR       cluster your own data
#   ./run_local.sh show DIR                              any other subcommand
#   ./run_local.sh test [PYTEST OPTIONS]                 run the tests
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$project/.venv

create_venv() {
    for python in ${PYTHON:-} python3 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv --clear "$venv"
            return
        fi
    done
    echo "beam-correl needs Python 3.11 or newer. Install it, or name it in PYTHON." >&2
    exit 1
}

# A stamp for each extra saves asking pip again, until the dependencies change or the checkout moves.
install() {
    local stamp=$venv/installed-$1 wanted
    wanted="$project $(cksum <"$project/pyproject.toml")"
    [[ $(cat "$stamp" 2>/dev/null) == "$wanted" ]] && return
    echo "Installing beam-correl[$1] in $venv; this takes a minute or two." >&2
    [[ $(cat "$venv/made-for" 2>/dev/null) == "$project" ]] || { create_venv && echo "$project" >"$venv/made-for"; }
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "${project}[$1]" >&2
    "$venv/bin/python" -m compileall -q "$project/beam_correl" >&2
    echo "$wanted" >"$stamp"
}

if [[ ${1:-} == test ]]; then
    install dev
    cd "$project"
    (($# > 1)) || set -- test -n auto --maxprocesses 4
    exec "$venv/bin/python" -m pytest "${@:2}"
fi

install demo
case ${1:-} in
    "")
        rates=$("$venv/bin/python" -c 'import currency_converter; print(currency_converter.CURRENCY_FILE)')
        exec "$venv/bin/beam-correl" cluster "$rates" \
            --horizon 252 --segment 21 --transform log-return --output demo-output --overwrite
        ;;
    cluster | show | report | inspect | index | query | records | -h | --help) exec "$venv/bin/beam-correl" "$@" ;;
    *) exec "$venv/bin/beam-correl" cluster "$@" ;;
esac
