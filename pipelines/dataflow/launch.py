"""The Flex Template's entry point: turn the parameters of metadata.json into `beam-correl cluster`.

Dataflow's launcher gives each parameter as --name=value, and adds Beam's own flags.
"""

import argparse
import shlex
import sys

from beam_correl.cli.main import main


def command(argv: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("input", "output", "horizon"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--options", default="")
    given, beam_flags = parser.parse_known_args(argv)
    own = [given.input, f"--output={given.output}", f"--horizon={given.horizon}", *shlex.split(given.options)]
    return ["cluster", *own, *beam_flags, "--no_wait_until_finish"]


if __name__ == "__main__":
    sys.exit(main(command(sys.argv[1:])))
