"""`python -m beam_correl` is the `beam-correl` command."""

from beam_correl.cli.main import main

raise SystemExit(main())
