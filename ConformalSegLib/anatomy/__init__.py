"""What is particular to an organ: its phases, measurements and codes."""
