"""The built-in MLP under Adam as compiled code for the CPU, where a compiler could build it."""
