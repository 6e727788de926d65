"""The one definition of the way from files to named cells, which every front end runs."""
