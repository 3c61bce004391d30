# A directory to search.
files:
  app/notes.txt: "alpha\nbeta\ngamma\n"
