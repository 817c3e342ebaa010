"""Makes a candidate and puts it through the gate. The service leaves this to another process."""
