"""The beam-correl command, a module per subcommand."""
