"""Result files, and other people's curves."""
