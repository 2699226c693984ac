"""A draft of amniotic fluid from a reader's clicks. It needs no trained network, and no torch."""
