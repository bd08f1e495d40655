"""AG-UI, whose threads are conversations and whose interrupts are requests."""
