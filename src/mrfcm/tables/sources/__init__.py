"""Where tables come from: frames, files, database files and servers."""
