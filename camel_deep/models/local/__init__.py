"""The embedded model: llama.cpp, in a child process, behind a loopback port."""
