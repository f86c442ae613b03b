"""What is kept on disk: result tables, checkpoints and their schema. Arrow, and no Beam."""
