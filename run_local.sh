#!/usr/bin/env bash
# Sets beam-correl up in .venv, if need be, and runs it. It needs Python 3.11 or newer and nothing else.
# It is written for Linux, macOS (whose bash is 3.2) and Git Bash on Windows.
#
#   ./run_local.sh                                       cluster the ECB's exchange rates, into demo-output/
#   ./run_local.sh DATA --horizon 252 --output DIR       cluster your own data
#   ./run_local.sh show DIR                              any other subcommand, --help or --version
#   ./run_local.sh test [PYTEST OPTIONS]                 run the tests
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$project/.venv
case ${OSTYPE:-} in
    msys* | cygwin*) programs=$venv/Scripts ;;
    *) programs=$venv/bin ;;
esac

create_venv() {
    local python
    # `py` is the launcher on Windows, where Python itself is often not on the PATH.
    for python in "${PYTHON:-python3}" python3 python3.14 python3.13 python3.12 python3.11 py python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1; then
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
    if [[ $(cat "$venv/made-for" 2>/dev/null) != "$project" ]]; then
        create_venv
        echo "$project" >"$venv/made-for"
    fi
    (
        cd "$project" # so that pip is given no path, which Git Bash and Windows spell differently
        "$programs/python" -m pip install --quiet --disable-pip-version-check --editable ".[$1]"
        "$programs/python" -m compileall -q beam_correl
    ) >&2
    echo "$wanted" >"$stamp"
}

if [[ ${1:-} == test ]]; then
    install dev
    cd "$project"
    shift
    (($#)) || set -- -n auto --maxprocesses 4
    exec "$programs/python" -m pytest "$@"
fi

install demo
case ${1:-} in
    "")
        # No line end is printed: on Windows its carriage return would stay in the path.
        rates=$("$programs/python" -c 'import currency_converter as c; print(c.CURRENCY_FILE, end="")')
        exec "$programs/beam-correl" cluster "$rates" \
            --horizon 252 --segment 21 --output demo-output --overwrite
        ;;
    cluster | show | report | inspect | index | query | records | -h | --help | --version)
        exec "$programs/beam-correl" "$@"
        ;;
    *) exec "$programs/beam-correl" cluster "$@" ;;
esac
