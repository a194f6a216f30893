"""The sandbox: what a step may see (bubblewrap), and which hosts it may reach (a proxy)."""
