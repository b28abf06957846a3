"""The experiments of Mu, Chandak, Hashimoto and Brunskill (2022). Run `python -m paper --help`."""
