"""`cluster --follow`: live input on the local runner."""

from argparse import ArgumentParser, Namespace

from beam_correl.core.options import Options
from beam_correl.io.sources import ReadOptions


def add_arguments(parser: ArgumentParser) -> None:
    pass


def is_wanted(arguments: Namespace) -> bool:
    return False


def run(arguments: Namespace, options: Options, reading: ReadOptions) -> None:
    raise NotImplementedError
