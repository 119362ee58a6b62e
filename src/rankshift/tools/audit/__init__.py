"""Finding what two splits share: groups, names, files, pictures and neighbouring frames."""
