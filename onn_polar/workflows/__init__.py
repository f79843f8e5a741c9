"""What each command does, as a keyword function in a module of the command's name."""
