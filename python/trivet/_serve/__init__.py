"""The server. A request passes the gate, a protocol reads it, and a worker runs it in a batch."""
