# The command `kiln correlate`.
