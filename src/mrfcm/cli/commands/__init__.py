"""One module for each group of commands. Each offers a Typer `app`."""
