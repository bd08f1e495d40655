"""The protocols that chat front ends speak: Chat Completions and AG-UI."""
