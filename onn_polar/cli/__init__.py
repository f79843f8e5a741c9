"""The commands. Each imports torch and Lightning only once it has work to do."""
