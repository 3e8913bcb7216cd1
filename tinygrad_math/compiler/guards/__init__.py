"""What must hold for a recording to serve another call: its arguments, and Python state."""
