"""`./dev eval`: real bugs, given to a model through Lockstep or Codex."""
