"""Where frames come from: a simulated link, or a recording of a real one."""
